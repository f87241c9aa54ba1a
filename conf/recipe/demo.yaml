# @package _global_
defaults:
  - override /augment: light
data:
  corpus: demo
trainer:
  epochs: 13
