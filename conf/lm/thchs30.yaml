# The word trigram that comes with THCHS-30.
arpa: thchs30
