# @package _global_
# For ablations: quick to train, and it overfits without dropout.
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
