# @package _global_
data:
  corpus: librispeech_mini
tokenizer:
  lexicon: cmudict
trainer:
  epochs: 35
lm:
  text: gutenberg
  neural: lstmp
decoder:
  beam: 300
  adapt: true
