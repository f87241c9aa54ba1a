import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit import Recognizer
from asrkit.errors import UserError
from asrkit.inference.alignment import align
from asrkit.inference.transcript import TimedWord, Transcript, join

WORDS = ["a", "ab", "cab", "bac", "cb", "abca"]


@pytest.fixture(params=["offline_model", "streaming_model"])
def model(request):
    return request.getfixturevalue(request.param)


def script(words, pauses, seed=0):
    random = np.random.default_rng(seed)
    return [item for _ in range(words) for item in (str(random.choice(WORDS)), random.choice(pauses))]


def text_of(items):
    return " ".join(item for item in items if isinstance(item, str))


def spans_of(words):
    return [(word.start, word.end) for word in words]


def streamed(recognizer, chunks, rate=None):
    stream = recognizer.stream(rate)
    return [word for final in [*map(stream.accept, chunks), stream.finish()] for word in final.words]


@pytest.mark.parametrize("greedy", [True, False])
def test_files_and_arrays_at_any_rate_give_timed_words(model, speak, tmp_path, greedy):
    recognizer = Recognizer.load(str(model.parent), greedy=greedy)
    samples, spans = speak(0.3, "cab", 0.2, "ab", rate=44100)
    stereo = (np.stack([samples, samples], 1) * 32767).astype(np.int16)
    soundfile.write(tmp_path / "é [1].WAV", stereo, 44100)
    for result in (recognizer.transcribe(tmp_path / "é [1].WAV"), recognizer.transcribe(stereo, 44100)):
        assert str(result) == result.text == "cab ab"
        np.testing.assert_allclose(spans_of(result.words), spans, atol=0.12)
        assert all(0.5 < word.confidence <= 1 for word in result.words)


@pytest.mark.parametrize(
    "pauses", [[0.1, 0.45, 1.1, 3.0], [0.1, 0.1, 0.1, 0.2]], ids=["pauses", "breathless"]
)
def test_no_word_is_lost_or_doubled_at_a_join(model, speak, pauses):
    items = script(150, pauses)
    samples, spans = speak(*items)
    recognizer = Recognizer.load(model)
    assert len(list(recognizer.segments(samples))) > 1
    for result in (recognizer.transcribe(samples), align(recognizer, samples, text_of(items))):
        assert result.text == text_of(items)
        np.testing.assert_allclose(spans_of(result.words), spans, atol=0.12)


def test_steady_noise_has_no_words_even_when_normalisation_lifts_it(make_model):
    recognizer = Recognizer.load(make_model(backend="auto", loss="ctc"), greedy=True)
    hiss = np.random.default_rng(0).normal(0, 0.001, 40 * 16000)
    assert recognizer.transcribe(hiss[:9000]).text  # too short to tell, so the model has its say
    assert recognizer.transcribe(hiss[:48000]).text == recognizer.transcribe(hiss).text == ""


def test_a_model_that_never_pauses_is_still_cut(make_model):
    recognizer = Recognizer.load(make_model(subsampling=1, backend="auto"), greedy=True)
    babble = np.random.default_rng(0).normal(0, 0.1, 50 * 16000) * np.sin(np.arange(50 * 16000) / 2000) ** 4
    segments = list(recognizer.segments(babble))
    assert [each.start for each in segments] + [50] == [0] + [each.end for each in segments]
    assert max(each.end - each.start for each in segments) <= 36


def test_memory_does_not_grow_with_the_recording(model, speak):
    recognizer, block = Recognizer.load(model, greedy=True), speak("ab", 2.0, "cab", 7.0)[0]

    def peak(blocks):
        tracemalloc.start()
        assert len(recognizer.transcribe(block for _ in range(blocks)).words) == 2 * blocks
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(24) < peak(8) + 2 * block.nbytes


@pytest.mark.parametrize("settings", [{}, {"bidirectional": False, "normalization": "global"}])
def test_silence_and_tiny_clips_have_no_words_whatever_the_model_makes_of_them(make_model, settings):
    recognizer, noise = Recognizer.load(make_model(**settings)), np.random.default_rng(0).normal(0, 0.1, 399)
    for samples in (np.zeros(0), noise, np.zeros(16000), np.full(16000, 0.1), np.zeros(40 * 16000)):
        assert recognizer.transcribe(samples).text == ""
        assert not settings or streamed(recognizer, [samples]) == []


@pytest.mark.parametrize("greedy", [True, False])
@settings(derandomize=True, max_examples=8, deadline=None)
@given(cuts=st.lists(st.floats(0, 1), max_size=30), rate=st.sampled_from([8000, 16000, 44100]))
def test_a_stream_gives_the_offline_words_however_it_is_chunked(streaming_model, speak, greedy, cuts, rate):
    recognizer = Recognizer.load(streaming_model, greedy=greedy)
    samples = speak(1.2, "ab", 0.3, "cab", 1.4, "bac", 2.5, "a", rate=rate)[0]
    words = streamed(recognizer, np.split(samples, sorted(int(cut * len(samples)) for cut in cuts)), rate)
    assert [word.text for word in words] == ["ab", "cab", "bac", "a"]
    assert spans_of(words) == spans_of(recognizer.transcribe(samples, rate).words)


def test_words_are_partial_until_a_pause_or_the_end(streaming_model, speak):
    stream = Recognizer.load(streaming_model).stream()
    assert not stream.partial()
    assert not stream.accept((speak("ab", 0.2)[0] * 32767).astype("<i2").tobytes())
    assert stream.partial().text == "ab"
    assert stream.accept(speak(1.0, "cb")[0]).text == "ab"
    assert stream.finish().text == "cb"
    assert not stream.partial()
    with pytest.raises(UserError, match="finished"):
        stream.accept(np.zeros(10))


def test_streams_share_a_model_across_threads(streaming_model, speak):
    recognizer, scripts = Recognizer.load(streaming_model), [script(6, [0.1, 1.2], seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda items: streamed(recognizer, np.array_split(speak(*items)[0], 40)), scripts)
    assert [Transcript(tuple(words)).text for words in results] == list(map(text_of, scripts))


def test_a_bidirectional_model_refuses_to_stream(offline_model):
    with pytest.raises(UserError, match="model=streaming"):
        Recognizer.load(offline_model).stream()


def test_nbest_and_hot_words(offline_model, speak):
    blurred = (speak("ab", 0.2)[0] + speak("ac", 0.2)[0]) / 1.5
    best = Recognizer.load(offline_model).transcribe(blurred, nbest=3)
    ranked = [best, *best.alternatives]
    assert len({each.text for each in ranked}) == 3
    assert [each.score for each in ranked] == sorted((each.score for each in ranked), reverse=True)
    for word in ("ab", "ac"):
        assert Recognizer.load(offline_model, hotwords=[word.upper()]).transcribe(blurred).text == word


def test_joined_nbest_lists_equal_exhaustive_enumeration():
    scores = np.random.default_rng(0).normal(size=(4, 3))
    parts = [[Transcript((TimedWord(f"{s}", 0, 0, 1),), s) for s in row] for row in scores]
    expected = sorted(product(*scores), key=sum, reverse=True)[:5]
    best = join(parts, 5)
    assert [each.text for each in (best, *best.alternatives)] == [" ".join(map(str, row)) for row in expected]
