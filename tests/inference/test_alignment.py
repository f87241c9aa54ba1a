import json
import subprocess
import sys
from itertools import groupby, pairwise, product

import numpy as np
import pytest
import soundfile

from asrkit import Recognizer
from asrkit.errors import UserError
from asrkit.inference import alignment, trellis
from asrkit.inference.alignment import align
from asrkit.inference.transcript import TimedWord
from asrkit.inference.trellis import BLANK, PAUSE, TOKENS, Trellis
from asrkit.inference.utterances import LONGEST_SECONDS, cut_utterances
from asrkit.pipeline import exporting

WORDS = ["ab", "cab", "bac", "cb", "abca", "ca", "bcb", "acab"]


@pytest.fixture(scope="module")
def recognizer(offline_model):
    return Recognizer.load(offline_model, greedy=True)


def search(spellings, table, heard, border):
    graph = Trellis(spellings, [border] * (len(spellings) + 1))
    path = graph.search(lambda start, end: table[start:end], heard)
    return graph, path, graph.columns[path]


@pytest.mark.parametrize("seed", range(10))
def test_without_gaps_the_path_is_the_cheapest_that_spells_the_text(seed, monkeypatch):
    monkeypatch.setattr(trellis, "CHUNK_FRAMES", 3)
    random, frames = np.random.default_rng(seed), np.arange(7)
    spellings = [random.integers(TOKENS, TOKENS + 2, size).tolist() for size in (2, 1, 1)]
    table = random.uniform(0, 5, (7, TOKENS + 2)).astype(np.float32)
    table[:, PAUSE] = table[:, BLANK]
    text = [token for spelling in spellings for token in spelling]
    cheapest = min(
        table[frames, labels].sum()
        for labels in product((BLANK, TOKENS, TOKENS + 1), repeat=7)
        if [label for label, _ in groupby(labels) if label != BLANK] == text
    )
    columns = search(spellings, table, np.zeros(7, int), 1e6)[2]
    assert table[frames, columns].sum() == pytest.approx(cheapest)


@pytest.mark.parametrize("period", [None, 150], ids=["varied", "repeating"])
def test_a_chapter_is_found_in_a_book_although_a_fifth_is_misheard(period):
    random = np.random.default_rng(0)
    book = random.integers(TOKENS, TOKENS + 20, (period or 30_000, 4))
    book = np.tile(book, (20, 1)) if period else book
    spoken = np.r_[:3000] if period else np.r_[9000:9500, 20_000:20_500]
    tokens = np.r_[random.integers(TOKENS, TOKENS + 20, 0 if period else 2000), book[spoken].ravel()]
    tokens = np.where(
        random.random(len(tokens)) < 0.2, random.integers(TOKENS, TOKENS + 20, len(tokens)), tokens
    )
    heard = np.stack([tokens, 0 * tokens], 1).ravel()
    table = np.full((len(heard), TOKENS + 20), 8, np.float32)
    table[heard == 0, :TOKENS], table[heard > 0, trellis.GAP] = 0, 2.5
    table[heard > 0, tokens] = 0
    graph, path, columns = search(book.tolist(), table, heard, 20)
    found = np.unique(graph.owners(path)[columns >= TOKENS])
    assert len(np.setxor1d(found, spoken)) < 0.03 * len(spoken)


@pytest.mark.parametrize("separator", ["\n", ". "])
def test_gaps_in_both_directions_move_no_word(recognizer, speak, separator):
    random = np.random.default_rng(0)
    lines = [random.choice(WORDS, 8).tolist() for _ in range(24)]
    spoken, written = (
        [*range(2, 12), *range(14, 23)],
        [0, 1, 3, 4, 5, 10, 11, 12, 13, 14, 15, 17, 18, 19, 20, 21],
    )
    for number in set(written) - set(spoken):  # with three letters, other words would fit by chance
        lines[number] = ["aaaa", "cccc", "bbbb"]
    samples, spans = speak(*[item for number in spoken for item in (*lines[number], 0.5)])
    spans = dict(zip(spoken, np.reshape(spans, (-1, 8, 2)), strict=True))
    found = align(recognizer, samples, separator.join(" ".join(lines[number]) for number in written))
    both = [number for number in written if number in spans]
    times = [(word.start, word.end) for word in found.words]
    np.testing.assert_allclose(times, np.concatenate([spans[number] for number in both]), atol=0.13)
    skipped = [
        (spans[first][0, 0], spans[last][-1, 1]) for first, last in ((2, 2), (6, 9), (16, 16), (22, 22))
    ]
    np.testing.assert_allclose(found.untranscribed, skipped, atol=0.13)
    for each in found.utterances:
        assert each.score > 0.9 and all(each.end <= start or each.start >= end for start, end in skipped)
    if separator == "\n":
        assert [each.text.split() for each in found.utterances] == [lines[number] for number in both]
        assert [each.line for each in found.unplaced] == [1, 2, 8, 9]


def test_headings_labels_tags_and_numbers(recognizer, speak):
    samples, spans = speak(0.5, "cab", "bac", "cb", "abca", 0.6, "ab", "acab", 0.5)
    found = align(recognizer, samples, "A\n\n12\nCCAA: Cab 42 cb — abca.\nAb [a cab backs] (7) acabé!")
    assert [each.text for each in found.utterances] == ["Cab 42 cb abca.", "Ab acabé!"]
    assert found.unplaced == ((1, "A"), (3, "12"), (4, "CCAA:"), (5, "(7)"))
    number = found.words[1]
    assert (number.start, number.end) == pytest.approx(spans[1], abs=0.13) and number.confidence == 0


def test_a_number_does_not_swallow_untranscribed_speech(recognizer, speak):
    samples, _ = speak("cab", "abca", 0.1, *["bcb"] * 12, 0.1, "acab", "ca")
    found = align(recognizer, samples, "cab abca 7 acab ca")
    assert [each.text for each in found.utterances] == ["cab abca", "acab ca"]


def test_a_wrapped_line_is_not_cut_where_the_speaker_runs_on(recognizer, speak):
    found = align(recognizer, speak("cab", "ab", 0.4, "bac")[0], "cab\nab\nbac")
    assert [each.text for each in found.utterances] == ["cab ab", "bac"]


def test_text_without_spaces_is_split_at_its_punctuation(recognizer, speak):
    found = align(recognizer, speak("cabab", 0.3, "bac")[0], "cabab。」bac！")
    assert [word.text for word in found.words] == ["cabab。」", "bac！"]


def test_a_wrong_or_missing_word_lowers_the_score(recognizer, speak):
    samples, _ = speak("cab", "bac", "ca", "abca", "bcb")
    texts = "cab bac ca abca bcb", "cab bac cb abca bcb", "cab bac abca bcb"
    right, *wrong = (align(recognizer, samples, text).utterances[0].score for text in texts)
    assert max(wrong) < right - 0.1


def test_verbatim_places_what_does_not_seem_to_fit(recognizer, speak):
    samples, text = speak("ab", 2.0, "ab")[0], "cccc cccc"
    with pytest.raises(UserError, match="belong together"):
        align(recognizer, samples, text)
    assert align(recognizer, samples, text, verbatim=True).text == text


@pytest.mark.parametrize("samples", [0, 100, 48000])
def test_silence_holds_no_words(recognizer, samples):
    with pytest.raises(UserError, match="belong together"):
        align(recognizer, np.zeros(samples, np.float32), "a")


def test_a_huge_transcript_is_refused(recognizer):
    with pytest.raises(UserError, match="split it"):
        align(recognizer, np.zeros(100, np.float32), "a" * (alignment.MAX_CHARACTERS + 1))


@pytest.mark.parametrize("seed", range(5))
def test_utterances_hold_every_word_once_and_are_short(seed):
    random = np.random.default_rng(seed)
    steps = np.stack([random.exponential(0.1 * seed, 500), random.uniform(0.03, 1, 500)], 1)
    words = [TimedWord("a", start, end, 1) for start, end in steps.cumsum().round(3).reshape(-1, 2)]
    cut = list(cut_utterances([words[:100], words[100:]], 0, words[-1].end))
    assert [word for each in cut for word in each.words] == words
    assert all(before.end <= after.start for before, after in pairwise(cut))
    for each in cut:
        assert 0 <= each.start <= each.words[0].start and each.words[-1].end <= each.end <= words[-1].end
        assert each.end - each.start <= LONGEST_SECONDS + 0.001


def test_an_export_aligns_without_torch_and_reports_what_it_left_out(offline_model, speak, tmp_path):
    exporting.export(offline_model, tmp_path / "export")
    soundfile.write(tmp_path / "talk.wav", speak("cab", "abca", 1.0, "bcb", "bcb", "bcb")[0], 16000)
    (tmp_path / "talk.txt").write_text("aaaa cccc\ncab abca")
    code = "import sys; sys.modules['torch'] = None; from asrkit.align import main; main()"
    command = [sys.executable, "-c", code, tmp_path / "export", tmp_path / "talk.wav", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    record = json.loads(done.stdout)
    assert record["text"] == "cab abca" and record["unplaced"] == [{"line": 1, "text": "aaaa cccc"}]
    assert record["untranscribed"][0]["start"] == pytest.approx(1.9, abs=0.1)
    assert "line 1: aaaa cccc" in done.stderr and "not in the transcript" in done.stderr
