# @package _global_
data:
  corpus: librispeech_100  # or librispeech_960
decoder:
  beam: 500
