# An official LibriSpeech trigram, downloaded into corpus_dir.
arpa: tgmed
