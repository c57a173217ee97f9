description: BiDAF's character CNN, dropout and optimizer
model: recurrent
epochs: 30
char_kernel_size: [2, 3, 5, 7]
char_channels: {low: 32, high: 256, log: true}
dropout: {low: 0.05, high: 0.5}
optimizer:
  adam:     {learning_rate: {low: 1e-4, high: 1e-2, log: true}}
  adadelta: {learning_rate: {low: 0.1, high: 1.0}}
start_from: [bidaf-char-adadelta, bidaf-char-adam]
