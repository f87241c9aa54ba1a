# @package _global_
defaults:
  - override /augment: light
data:
  corpus: demo
model:
  loss: ctc
trainer:
  epochs: 13
