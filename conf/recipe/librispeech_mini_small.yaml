# @package _global_
# A small character model with one pass.
defaults:
  - librispeech_mini
  - override /augment: light
model:
  layers: 3
  cell_dim: 192
trainer:
  epochs: 30
lm:
  neural: null
decoder:
  beam: 100
  adapt: false
