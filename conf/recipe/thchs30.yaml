# @package _global_
# Tonal initials and finals as units, and the corpus's own lexicon and word trigram.
defaults:
  - override /tokenizer: phones
  - override /lm: thchs30
data:
  corpus: thchs30
tokenizer:
  word_start: separate
decoder:
  beam: 500
