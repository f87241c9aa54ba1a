"""N-gram language models: estimation, ARPA files and look-up."""
