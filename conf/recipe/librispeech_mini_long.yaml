# @package _global_
# The most accurate Mini LibriSpeech system: phones, more layers, longer training and a wider search.
defaults:
  - librispeech_mini
  - override /tokenizer: phones
model:
  layers: 6
trainer:
  epochs: 80
lm:
  order: 4
decoder:
  beam: 1000
