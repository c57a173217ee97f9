description: A small BiDAF on generated data; needs no GPU and no download
dataset: generated
trials: 12
model: recurrent
word_vectors: none
word_dim: 32
char_cnn: false
epochs: 3
batch_size: 32
schedule: linear
warmup: 0.05
weight_average: 0
hidden_size: [16, 32, 48]
dropout: {low: 0, high: 0.3}
optimizer:
  adam:     {learning_rate: {low: 1e-3, high: 3e-2, log: true}}
  adadelta: {learning_rate: {low: 0.3, high: 3.0, log: true}}
