description: The ordinary settings of fine-tuning an encoder
model: transformer
learning_rate: {low: 1e-5, high: 2e-4, log: true}
batch_size: [3, 8, 16, 32]
epochs: [2, 3, 4]
warmup: {low: 0, high: 0.2}
weight_decay: {low: 1e-3, high: 0.3, log: true}
schedule: [linear, cosine]
start_from: [bert]
