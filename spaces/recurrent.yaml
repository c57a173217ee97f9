description: Every recurrent architecture, with or without an answerability head
model: recurrent
epochs: 30
attention: [bidaf, coattention]
decoder: [bidaf, maxout, mlp]
char_cnn:
  true: {char_kernel_size: [2, 3, 5], char_channels: {low: 32, high: 256, log: true}}
  false:
answerability_head:
  true: {lambda2: {low: 0.1, high: 10, log: true}}
  false:
hidden_size: {low: 64, high: 200, step: 4}
dropout: {low: 0.05, high: 0.5}
optimizer:
  adam:     {learning_rate: {low: 1e-4, high: 1e-2, log: true}}
  adadelta: {learning_rate: {low: 0.1, high: 1.0}}
start_from: [bidaf-char-adadelta, dcn-char, coattention-bidaf]
