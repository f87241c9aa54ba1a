# @package _global_
# A large phone model, trained for longer and with more dropout. It makes the fewest phone errors.
defaults:
  - librispeech_mini
  - override /tokenizer: phones
  - override /augment: light
  - override /dropout: combined
model:
  layers: 5
  cell_dim: 384
dropout:
  p: 0.15
  schedule: constant
trainer:
  epochs: 110
  batch_seconds: 240
decoder:
  beam: 1000
