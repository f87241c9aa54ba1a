# @package _global_
defaults:
  - override /augment: light
data:
  corpus: demo
# These two are quicker to learn, and the demo has a minute.
tokenizer:
  word_start: separate
model:
  loss: ctc
trainer:
  epochs: 12
