description: "For your own questions: picks a published checkpoint, and how much of it to tune, to fit the budget"
# These are the checkpoints on offer. `qasearch run auto` tries them, and writes the space that it then searches.
model: transformer
encoder:
  - deepset/tinyroberta-squad2
  - deepset/roberta-base-squad2
  - deepset/deberta-v3-base-squad2
  - deepset/deberta-v3-large-squad2
  - deepset/xlm-roberta-base-squad2
  - deepset/xlm-roberta-large-squad2
  - mrm8488/longformer-base-4096-finetuned-squadv2
