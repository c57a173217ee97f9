description: Every experiment of both papers, each trained to the end, beside the published figures
recipes:
  - bidaf
  - bidaf-char-adam
  - bidaf-char-adadelta
  - bidaf-char-dropout
  - char-coattention
  - coattention-bidaf
  - dcn-char
  - dcn-mlp
  - bert
  - bert-av1
  - bert-av2
  - bert-av-split
