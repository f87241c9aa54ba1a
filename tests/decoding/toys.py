"""Small texts, models and outputs to search."""

import numpy as np

from asrkit.config import TokenizerConfig
from asrkit.ngram.backoff import score_words
from asrkit.ngram.corpus import number_words
from asrkit.ngram.kneser_ney import estimate
from asrkit.ngram.model import END, UNKNOWN
from asrkit.tokenizer import train_tokenizer

TEXT = ["the cat sat on the mat", "the dog sat on the log", "a cat and a dog", "the cat ate the rat"] * 3
WEIGHTS = {"lm_weight": 0.7, "word_bonus": 0.4, "blank_penalty": 0.3, "oov_penalty": 0.5}


def language_model(sentences, order=3):
    return estimate(number_words(sentences), order)


def pieces(texts, name="char", size=256, word_start="merged"):
    return train_tokenizer(TokenizerConfig(name, size, word_start=word_start), texts, "basic")


def posteriors(tokenizer, ids, noise=0.0, seed=0, peak=8.0):
    """Each token for two frames, then a blank."""
    path = [each for token in ids for each in (token, token, 0)]
    logits = noise * np.random.default_rng(seed).standard_normal((len(path), len(tokenizer.tokens)))
    logits[np.arange(len(path)), path] += peak
    return (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float32)


def lm_score(lm, words):
    """Words outside the model count as <unk>."""
    return sum(
        score_words(lm, [*(lm.words.index(word) if word in lm.words else UNKNOWN for word in words), END])
    )
