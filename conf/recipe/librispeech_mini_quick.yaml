# @package _global_
# A small phone model that two cores can train.
defaults:
  - librispeech_mini_small
  - override /tokenizer: phones
trainer:
  epochs: 24
decoder:
  beam: 300
