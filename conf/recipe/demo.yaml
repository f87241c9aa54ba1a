# @package _global_
data:
  corpus: demo
trainer:
  epochs: 14
