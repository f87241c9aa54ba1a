# @package _global_
# For quick ablations: the paper-like setting on one hour of speech, scored by phone errors without an LM.
defaults:
  - librispeech_mini_paper
  - override /decoder: greedy
data:
  hours: 1
model:
  cell_dim: 128
