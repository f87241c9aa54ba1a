# @package _global_
data:
  corpus: an4
# With a vocabulary of 130 words, neither the CRF nor merged word starts gain anything on dev.
tokenizer:
  word_start: separate
model:
  loss: ctc
