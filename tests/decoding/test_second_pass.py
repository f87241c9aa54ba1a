import numpy as np
import pytest

from asrkit.config import DecoderConfig
from asrkit.decoding import beam
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.tuning import tune
from asrkit.ngram.backoff import score_words
from asrkit.ngram.model import END
from asrkit.tokenizer import PhoneTokenizer
from tests.decoding.toys import TEXT, WEIGHTS, language_model, lm_score, pieces, posteriors

CLOSED = WEIGHTS | {"oov_penalty": 50.0}


class Wordwise:
    """An n-gram model as the second pass. A word is two pieces, which share its log-probability."""

    def __init__(self, lm):
        self.lm, self.boundary, self.size = lm, END, len(lm.words)

    def encode(self, word):
        number = self.lm.words.index(word) if word in self.lm.words else 0
        return [self.size + number, number] if word else []

    def advance(self, state, rows, given):
        state = [[*state[row], piece] for row, piece in zip(rows, given, strict=True)] if state else [[]]
        pasts = ([piece for piece in history if piece < self.size] for history in state)
        scores = np.array(
            [[score_words(self.lm, [*past, n])[-1] for n in range(self.size)] for past in pasts]
        )
        return np.hstack([scores * np.where(np.arange(self.size) == END, 1, 0.5), scores / 2]), state


def noisy(tokenizer, text, seed):
    return posteriors(tokenizer, tokenizer.encode(text), noise=1.6, seed=seed, peak=3.0)


@pytest.mark.parametrize("word_start", ["merged", "separate"])
@pytest.mark.parametrize("size", [8, 60])
def test_the_first_passs_own_model_changes_nothing(word_start, size):
    tokenizer, lm = pieces(TEXT, word_start=word_start), language_model(TEXT)
    config = DecoderConfig(beam=size, **WEIGHTS)
    frames = [noisy(tokenizer, text, seed) for seed, text in enumerate([*TEXT, "the chat", "a"])]
    frames += [frames[0][:0], posteriors(tokenizer, [0])]
    one, two = Decoder(tokenizer, lm, config), Decoder(tokenizer, lm, config, Wordwise(lm))
    for [first], [second] in zip(one.decode(frames), two.decode(frames), strict=True):
        assert second.words == first.words and second.score == pytest.approx(first.score, abs=1e-4)


def test_a_bigram_and_a_trigram_in_turn_find_what_the_trigram_finds_alone():
    tokenizer, weak, strong = pieces(TEXT), language_model(TEXT, 2), language_model(TEXT)
    config = DecoderConfig(beam=40, neural_weight=1.0, **CLOSED)
    frames = [noisy(tokenizer, " ".join(TEXT[n % 4 :][:2]), n) for n in range(20)]
    alone, both, wanted = (
        [best for [best] in decoder.decode(frames)]
        for decoder in (
            Decoder(tokenizer, weak, config),
            Decoder(tokenizer, weak, config, Wordwise(strong)),
            Decoder(tokenizer, strong, DecoderConfig(beam=2000, **CLOSED)),
        )
    )
    before, after = (sum(a.text == b.text for a, b in zip(x, wanted, strict=True)) for x in (alone, both))
    assert before <= 14 and after >= 18


def test_the_lattice_holds_more_sentences_than_the_beam_with_their_own_scores(monkeypatch):
    """Every word has a homophone, so each of the 2 ** 8 sentences has the same sound."""
    monkeypatch.setattr(beam, "TRACE_FRAMES", 20)  # so that the trace has to grow
    lexicon = {"to": ["T U"], "two": ["T U"], "sea": ["S I"], "see": ["S I"]}
    tokenizer = PhoneTokenizer(lexicon, ["<blank>", "▁", "T", "U", "S", "I"])
    lm, other = language_model(["to sea two see"], 1), language_model(["two see to sea"] * 3, 3)
    frames = posteriors(tokenizer, tokenizer.encode("to sea " * 4), peak=20)
    config = DecoderConfig(beam=3, neural_weight=0.5, **WEIGHTS)
    [found] = Decoder(tokenizer, lm, config, Wordwise(other)).decode([frames], nbest=10)
    assert len({each.text for each in found}) == 10 and found[0].text == "two see to sea two see to sea"
    words = [each.text.split() for each in found]
    expected = np.array([0.35 * (lm_score(lm, each) + lm_score(other, each)) for each in words])
    assert [each.score - found[0].score for each in found] == pytest.approx(expected - expected[0], abs=1e-3)
    assert [word.start for word in found[0].words] == list(range(3, 72, 9))


def test_tuning_turns_down_a_second_pass_that_harms():
    tokenizer, lm = pieces(TEXT), language_model(TEXT)
    wrong = language_model([" ".join(lm.words[3:]), *["a rat", "a", "rat a"] * 5000])
    frames = [noisy(tokenizer, text, seed) for seed, text in enumerate(TEXT * 2)]
    config = DecoderConfig(**CLOSED)
    assert tune(tokenizer, lm, config, frames, TEXT * 2, neural=Wordwise(wrong)).neural_weight < 0.6
    assert tune(tokenizer, lm, config, frames, TEXT * 2, neural=Wordwise(lm)).neural_weight == 0.6
    assert tune(tokenizer, lm, config, frames, TEXT * 2).neural_weight is None
