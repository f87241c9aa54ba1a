# @package _global_
# A setting like that of He (2019): phones, and nothing but dropout against overfitting.
defaults:
  - librispeech_mini
  - override /tokenizer: phones
  - override /augment: none
  - override /optim: adamw
features:
  silence: keep
tokenizer:
  word_start: separate
model:
  loss: ctc
  layers: 3
  cell_dim: 192
optim:
  weight_decay: 0
trainer:
  epochs: 20
lm:
  transcript_weight: 0
  neural: null
decoder:
  adapt: false
