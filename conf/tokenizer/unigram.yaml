name: unigram
