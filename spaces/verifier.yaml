description: The answer verifier's loss weights, encoder, input and dropout
model: transformer
learning_rate: 3e-5
verifier: [shared, split]
lambda1: {low: 0.3, high: 3, log: true}
lambda2: {low: 0.1, high: 10, log: true}
verifier_input:
  answer:
  window: {verifier_window: {low: 2, high: 30, log: true}}
  sentence:
verifier_dropout: {low: 0, high: 0.5}
start_from: [bert-av1, bert-av-split]
