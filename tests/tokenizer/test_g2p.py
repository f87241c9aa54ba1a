import random

import jiwer
import numpy as np
import pytest

from asrkit.tokenizer import g2p
from asrkit.tokenizer.lexicon import read_lexicon

# An invented language: a digraph, a letter of two phones, a silent one and one that depends on the next.
SYLLABLES = {"sha": "S a", "si": "s i", "xo": "k s o", "ca": "k a", "ci": "s i", "to": "t o", "mae": "m a"}


def invent(syllables, count):
    rng = random.Random(0)
    words = [rng.choices(list(syllables), k=rng.randint(1, 5)) for _ in range(count)]
    return {"".join(word): [" ".join(map(syllables.get, word))] for word in words}


@pytest.fixture(scope="module")
def model():
    return g2p.learn_g2p(invent(SYLLABLES, 500))


@pytest.mark.parametrize(
    "syllables", [SYLLABLES, {"한": "h a n", "국": "k u k", "어": "ʌ", "말": "m a l", "가": "k a"}]
)
def test_regular_spelling_is_learnt_exactly(syllables):
    known = invent(syllables, 500)
    new = {word: options[0] for word, options in invent(syllables, 800).items() if word not in known}
    model = g2p.learn_g2p(known)
    assert len(new) > 50
    assert {word: model.pronounce(word) for word in new} == new


def test_probabilities_sum_to_one_in_every_context(model):
    for node in range(0, len(model.graphone), 7):
        context, weight, total = node, 1.0, np.zeros(len(model.letters))
        while weight:
            children = slice(*model.children[context : context + 2])
            total[model.graphone[children]] += weight * model.probability[children]
            weight, context = weight * model.backoff[context] * (context > 0), model.suffix[context]
        assert total.min() > 0
        assert total.sum() == pytest.approx(1, abs=1e-5)


def test_unseen_letters_and_long_words(model):
    assert model.pronounce("Tóxo") == "t o k s o"
    assert model.pronounce("to7") == model.pronounce("") == ""
    assert model.pronounce("shato" * 2000) == " ".join(["S a t o"] * 2000)


@pytest.mark.parametrize("lexicon", [{"w": ["D AH B AH L Y UW"]}, {"w" * 50: ["W"]}])
def test_a_lexicon_with_nothing_to_learn_from_pronounces_nothing(lexicon):
    assert g2p.learn_g2p(lexicon).pronounce("ww") == ""


def test_the_cache_is_used_mended_and_kept_apart_by_lexicon(tmp_path, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path))
    g2p.cached_g2p({"a": ["A"]})
    (path,) = tmp_path.rglob("*.npz")
    path.write_bytes(path.read_bytes()[:100])
    assert g2p.cached_g2p({"a": ["A"]}).pronounce("aa") == "A A"
    assert g2p.cached_g2p({"a": ["E"]}).pronounce("aa") == "E E"
    monkeypatch.delattr(g2p, "learn_g2p")
    assert g2p.cached_g2p({"a": ["A"]}).pronounce("aa") == "A A"


def test_held_out_english(shared):
    lexicon = read_lexicon(shared / "corpora/cmudict/cmudict.dict", "basic")
    held_out = {word: lexicon.pop(word)[0] for word in sorted(lexicon)[::100]}
    model = g2p.learn_g2p(lexicon)
    assert jiwer.wer(list(held_out.values()), list(map(model.pronounce, held_out))) < 0.08
