# @package _global_
data:
  corpus: librispeech_mini
decoder:
  beam: 500
