# @package _global_
data:
  corpus: librispeech_mini
tokenizer:
  lexicon: cmudict
trainer:
  epochs: 35
lm:
  text: gutenberg
decoder:
  beam: 300
