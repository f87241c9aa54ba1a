# @package _global_
data:
  corpus: librispeech_mini
