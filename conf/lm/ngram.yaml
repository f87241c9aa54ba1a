# Estimated from lm.text, or else from the training transcripts; lm.arpa names a ready one.
name: ngram
