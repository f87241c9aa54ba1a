import gzip
import math
import multiprocessing
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from asrkit import lm as command
from asrkit.config import LMConfig
from asrkit.decoding.lm_source import count_known_sentences, prepare_lm
from asrkit.errors import UserError
from asrkit.ngram.arpa import read_arpa, write_arpa
from asrkit.ngram.backoff import score_words
from asrkit.ngram.corpus import number_words
from asrkit.ngram.kneser_ney import estimate
from asrkit.ngram.model import BEGIN, UNKNOWN
from asrkit.store.lm_files import load_lm, save_lm

ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-99\t<s>\t-0.5
-1.0\t</s>
-0.6\tyes\t-0.2
-0.7\tno\t-0.3
-1.5\tcafé

\\2-grams:
-0.3\t<s> yes\t-0.1
-0.4\tyes no\t0.15
-0.2\tno </s>

\\3-grams:
-0.05\t<s> yes no
-0.25\tno yes café

\\end\\
"""


def random_sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(f"w{word}" for word in rng.zipf(1.5, rng.integers(1, 9)) % 150) for _ in range(count)]


def log10_scores(model, sentence):
    ids = [
        model.words.index(word) if word in model.words else UNKNOWN for word in [*sentence.split(), "</s>"]
    ]
    return [score / math.log(10) for score in score_words(model, ids)]


def saved(tmp_path, text, name="model.arpa"):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return tmp_path / name


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize(("count", "prune"), [(1, []), (3, [5]), (300, []), (300, [0, 1]), (300, [1, 1, 2])])
def test_probabilities_sum_to_one_and_survive_the_arpa_format(tmp_path, order, count, prune):
    sentences = random_sentences(count)
    model = estimate(number_words(sentences), order, prune[:order])
    write_arpa(model, tmp_path / "model.arpa.gz")
    reread = read_arpa(tmp_path / "model.arpa.gz")
    for sentence in sentences[:5] + random_sentences(5, seed=1):
        assert log10_scores(reread, sentence) == pytest.approx(log10_scores(model, sentence), abs=1e-5)
        ids = [model.words.index(word) if word in model.words else UNKNOWN for word in sentence.split()]
        for length in range(len(ids) + 1):
            scores = [score_words(model, [*ids[:length], word])[-1] for word in range(len(model.words))]
            assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)
            assert scores[BEGIN] < -200


def test_estimates_follow_chen_and_goodman():
    sentences = random_sentences(400)
    lines = [("<s>", *sentence.split(), "</s>") for sentence in sentences]
    counts = {3: Counter(line[i : i + 3] for line in lines for i in range(len(line) - 2))}
    counts[2] = Counter(gram[1:] for gram in counts[3]) + Counter(line[:2] for line in lines)
    counts[1] = Counter(gram[1:] for gram in counts[2])

    def probability(gram):
        if not gram:
            return 1 / (len(counts[1]) + 1)
        level = counts[len(gram)]
        n = Counter(level.values())
        y = n[1] / (n[1] + 2 * n[2])
        discount = [0, 1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
        siblings = [count for other, count in level.items() if other[:-1] == gram[:-1]]
        if not siblings:
            return probability(gram[1:])
        freed = sum(discount[min(count, 3)] for count in siblings)
        return (level[gram] - discount[min(level[gram], 3)] + freed * probability(gram[1:])) / sum(siblings)

    model = estimate(number_words(sentences), 3)
    for sentence in [*sentences[:5], *random_sentences(5, seed=1), "w1 new w1"]:
        line = ("<s>", *sentence.split(), "</s>")
        expected = [math.log10(probability(line[max(i - 2, 0) : i + 1])) for i in range(1, len(line))]
        assert log10_scores(model, sentence) == pytest.approx(expected, abs=1e-5)


def test_pruning_drops_exactly_the_rare_ngrams():
    model = estimate(number_words(["a b c", "a b", "d"]), 3, [0, 1])
    assert model.counts == [7, 2, 1]  # "<s> a", "a b" and "<s> a b"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clean.arpa", ARPA),
        ("upper.arpa.gz", re.sub("yes|no|café|</?s>", lambda word: word[0].upper(), ARPA)),
        ("preamble.lm", "Made by hand; it begins at \\data\\\n\\1-grams:\np w\n\n" + ARPA),
        ("windows.arpa", "\ufeff" + ARPA.replace("\t", "  ").replace("=", " = ").replace("\n", " \r\n")),
        ("decomposed.arpa", ARPA.replace("é", "e\u0301").replace("-99", "-inf")),
        ("mixed.arpa", ARPA.replace("1=5", "1=8").replace("-1.5", "-3 Yes -2\n-1 ,\n-1 a.m.\n-1.5")),
    ],
)
def test_arpa_files_as_they_come(tmp_path, name, text):
    model = prepare_lm(LMConfig(arpa=str(saved(tmp_path, text, name))), ["yes no"], "basic")
    assert log10_scores(model, "yes no") == pytest.approx([-0.3, -0.05, 0.15 - 0.2], abs=1e-6)
    # "no yes" is not listed, although a trigram begins with it; nor is <unk>.
    expected = [-0.5 - 0.7, -0.3 - 0.6, -0.25, -1.5, -1]
    assert log10_scores(model, "no yes café maybe") == pytest.approx(expected, abs=1e-6)


def test_a_model_takes_the_case_of_transcripts_that_are_not_normalised(tmp_path):
    assert "CAFÉ" in prepare_lm(LMConfig(arpa=str(saved(tmp_path, ARPA))), ["YES NO"], "none").words


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "not an ARPA model"),
        ("\\end\\", "", "cut short"),
        ("ngram 1=5\nngram 2=3\nngram 3=2", "", "no count"),
        ("ngram 3=2", "ngram 3=2\n" * 30, ":22: an order above"),
        ("2=3", "2=2", ":16: expected"),
        ("2=3", "2=4", ":18: expected a log"),
        ("-0.7", "-0,7", ":10: expected a log"),
        ("-0.7", "nan", ":10: expected a log"),
        ("no </s>", "nay </s>", ":16: 'nay' is not a unigram"),
        ("yes", "oui", "only 25% of the words"),
    ],
)
def test_bad_arpa_files_are_refused(tmp_path, old, new, message):
    with pytest.raises(UserError, match=f"model.arpa.*{message}"):
        prepare_lm(LMConfig(arpa=str(saved(tmp_path, ARPA.replace(old, new)))), ["yes yes yes no"], "basic")


@pytest.mark.parametrize(
    ("name", "sentence", "expected"),
    [
        ("formats/pocketsphinx/turtle.lm", "a", -0.2144 - 2.6031),
        ("formats/pocketsphinx/turtle.ug.lm", "are", -2.3020),
        ("formats/pocketsphinx/100.lm.gz", "an", None),
        ("corpora/an4/etc/an4.lm", "april", -2.0253),
    ],
)
def test_other_toolkits_models(shared, name, sentence, expected):
    score = log10_scores(prepare_lm(LMConfig(arpa=str(shared / name)), [sentence], "basic"), sentence)[0]
    assert score == pytest.approx(expected) if expected else -5 < score < 0


def test_the_cache_goes_by_content(tmp_path):
    config = LMConfig(text=str(saved(tmp_path, "<s> Yes, no! </s>\n\n", "text.txt")), transcript_weight=0)
    first = prepare_lm(config, ["yes"], "basic")
    assert first.words[3:] == ["yes", "no"]
    assert prepare_lm(config, ["no"], "basic").key == first.key
    saved(tmp_path, "yes maybe", "text.txt")
    assert prepare_lm(config, ["yes"], "basic").words[3:] == ["yes", "maybe"]


def test_long_dev_sentences_are_left_out_of_the_text(tmp_path):
    dev = ["yes", "a sentence that is much too long to recur by chance"]
    config = LMConfig(text=str(saved(tmp_path, "\n".join(dev).upper(), "text.txt")))
    assert "chance" in prepare_lm(config, ["yes"], "basic").words
    assert prepare_lm(config, ["yes"], "basic", dev).words[3:] == ["yes"]


def test_two_processes_share_the_cache():
    arguments = LMConfig(), random_sentences(5000, seed=7), "basic"
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        first, second = (job.result() for job in [pool.submit(prepare_lm, *arguments) for _ in range(2)])
    assert first.key == second.key
    assert np.array_equal(first.grams, second.grams)


def test_a_saved_model_loads_and_a_damaged_one_is_refused(tmp_path):
    model = prepare_lm(LMConfig(), ["yes no", "no"], "basic")
    save_lm(tmp_path, model)
    loaded = load_lm(tmp_path)
    assert loaded.description == "3-gram from the training transcripts (2 words, 12 n-grams)"
    assert log10_scores(loaded, "no yes") == log10_scores(model, "no yes")
    for field in "first", "suffix":
        contexts = model.contexts.copy()
        contexts[field][3] = 10**6
        save_lm(tmp_path, replace(model, contexts=contexts))
        with pytest.raises(UserError, match="damaged"):
            load_lm(tmp_path)
    (tmp_path / "lm.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="format version 99"):
        load_lm(tmp_path)


def test_a_damaged_cache_entry_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path))
    expected = prepare_lm(LMConfig(), ["yes no", "no"], "basic").grams.copy()
    [path] = tmp_path.rglob("lm.grams.npy")
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    assert np.array_equal(prepare_lm(LMConfig(), ["yes no", "no"], "basic").grams, expected)


def test_sentences_are_known_from_the_text_or_else_from_the_ngrams():
    model = prepare_lm(LMConfig(order=2), ["a b c", "c b a"], "basic")
    asked = ["a b c", "a b a", "a c", "a d", ""]
    assert count_known_sentences(model, asked) == 1
    assert count_known_sentences(replace(model, key=""), asked) == 2


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["asrkit.lm", *arguments])
        command.main()
        return capsys.readouterr().out

    return run


def test_the_command_reports_perplexity(tmp_path, run):
    saved(tmp_path, "\n".join(random_sentences(100)).upper(), "train.txt.gz")
    saved(tmp_path, "w1 w2 new w1", "dev.txt")
    printed = run("train.txt.gz", "--order", "2", "--heldout", "dev.txt", "--output", "out.arpa.gz")
    scores = np.delete(log10_scores(read_arpa(tmp_path / "out.arpa.gz"), "w1 w2 new w1"), 2)
    assert f"Perplexity {10 ** -scores.mean():.1f}, out of vocabulary 25.00%" in printed


def test_the_command_holds_text_out_of_the_measure_but_not_of_the_model(tmp_path, run):
    saved(tmp_path, "a b\nc a\nb b", "train.txt")
    assert "out of vocabulary 50.00%" in run("train.txt", "--output", "out.arpa")
    assert "c" in read_arpa(tmp_path / "out.arpa").words


def test_the_command_limits_the_vocabulary(tmp_path, run):
    saved(tmp_path, "a b\nc a\nb b", "train.txt")
    run("train.txt", "--vocabulary", "2", "--output", "out.arpa")
    assert read_arpa(tmp_path / "out.arpa").words[3:] == ["b", "a"]


def test_the_command_spells_numbers_in_the_language(tmp_path, run):
    saved(tmp_path, "IŞIK 2", "train.txt")
    run("train.txt", "--language", "tr", "--output", "out.arpa")
    assert read_arpa(tmp_path / "out.arpa").words[3:] == ["ışık", "iki"]


def test_the_held_out_sentences_do_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr("asrkit.ngram.corpus.CHUNK_WORDS", 17)
    sentences = random_sentences(95)
    rest, heldout = command.hold_out(number_words(sentences))
    assert heldout == sentences[1::10]
    assert rest.counts[BEGIN] == 85


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.txt --order 6 --output out", "must lie in"),
        ("a.txt --vocabulary 0 --output out", "must lie in"),
        ("a.txt --prune 1 0 --output out", "never fall"),
        ("a.txt --output a.txt", "one of the inputs"),
        ("a.txt empty.txt --output out", "empty.txt: no words"),
        ("a.txt absent.txt --output out", "absent.txt"),
        ("model.arpa --output out", "an ARPA model"),
    ],
)
def test_the_command_refuses_bad_input(tmp_path, run, arguments, message):
    for name, text in ("a.txt", "a b"), ("empty.txt", " \n...\n"), ("model.arpa", ARPA):
        saved(tmp_path, text, name)
    with pytest.raises(SystemExit, match=message):
        run(*arguments.split())
    assert not (tmp_path / "out").exists()
