# @package _global_
# A small phone model, in ten minutes on two cores.
defaults:
  - librispeech_mini_small
  - override /tokenizer: phones
trainer:
  epochs: 24
decoder:
  beam: 300
