import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import jiwer
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.scoring.bootstrap import bootstrap, central_interval
from asrkit.scoring.edits import align, count_errors, error_rates
from asrkit.scoring.from_files import MAX_CHARACTERS, score_files
from asrkit.scoring.scores import Scores, describe
from asrkit.scoring.transcripts import read_transcripts, write_trn
from asrkit.store.results import read_decode, read_results, save_results, write_decode

sentences = st.lists(st.sampled_from(["a", "b", "ab", "ça", "мир"]), max_size=8).map(" ".join)
awkward = st.text(st.sampled_from("ab (){}/;@*\\%28<s>\t\n\r\0é\xa0\u2028"), max_size=12)
quick = settings(derandomize=True, deadline=None, max_examples=150)


def decode(run_dir, ids, references, hypotheses, decoder="greedy", unit="word"):
    fields = {"speaker": "anna", "audio": "a.wav", "start": 0.0, "duration": None, "channel": None}
    utterances = [SimpleNamespace(id=name, **fields) for name in ids]
    return write_decode(run_dir, "test", decoder, utterances, references, hypotheses, unit)


def score(tmp_path, ref, hyp, **options):
    (tmp_path / "ref").write_text(ref, encoding="utf-8")
    (tmp_path / "hyp").write_text(hyp, encoding="utf-8")
    return score_files(tmp_path / "ref", tmp_path / "hyp", **options)


@quick
@given(st.lists(st.tuples(sentences, sentences), max_size=5))
def test_counts_match_jiwer(pairs):
    references, hypotheses = map(list, zip(("a", "a"), *pairs, strict=True))
    oracle, counts = jiwer.process_words(references, hypotheses), count_errors(references, hypotheses)
    for kind in "substitutions", "deletions", "insertions":
        assert getattr(counts, kind).sum() == getattr(oracle, kind)
    expected = 100 * oracle.wer, 100 * jiwer.cer(references, hypotheses)
    assert error_rates(references, hypotheses) == pytest.approx(expected)


@quick
@given(sentences, sentences)
def test_alignment_holds_both_texts_and_the_counted_errors(reference, hypothesis):
    pairs = list(align(reference, hypothesis))
    assert " ".join(said for said, _ in pairs).split() == reference.split()
    assert " ".join(heard for _, heard in pairs).split() == hypothesis.split()
    assert sum(said != heard for said, heard in pairs) == count_errors([reference], [hypothesis]).errors[0]


@quick
@given(st.dictionaries(awkward.filter(bool), awkward, max_size=4))
def test_any_id_and_text_survive_trn(tmp_path_factory, transcripts):
    path = tmp_path_factory.getbasetemp() / "any.trn"
    write_trn(path, list(transcripts), list(transcripts.values()))
    assert read_transcripts(path) == {name: " ".join(text.split()) for name, text in transcripts.items()}


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sctk")
def test_sclite_reads_our_files_and_agrees(tmp_path):
    pairs = {
        "plain-1": ("the cat sat down", "the bat sat"),
        "with space (2)": ("", "hello there"),
        "0123": ("nothing came out", ""),
        "é-;{x}": (";; a { b / c } @ d", ";; a b d"),
        "<b>": ("** a;b c* x\\y (uh) <s>", "** a;c c xy <s>"),
        "x": ("привет мир", "привет мор"),
    }
    row = decode(tmp_path, list(pairs), *zip(*pairs.values(), strict=True))
    command = ["sctk", "sclite", "-r", "ref.trn", "trn", "-h", "hyp.trn", "trn", "-i", "wsj", "-s"]
    output = subprocess.check_output([*command, "-o", "rsum", "stdout"], cwd=tmp_path / "decode/test/greedy")
    totals = re.findall(rb"\d+", re.search(rb"\| Sum .*", output)[0])
    utterances, words, _, *errors, _ = map(int, totals)
    assert (utterances, words) == (len(pairs), row["words"])
    assert errors == [row[key] for key in ("substitutions", "deletions", "insertions", "errors")]


@pytest.mark.parametrize("utterances", [400, 20_000])
def test_interval_matches_the_binomial_one(utterances):
    errors = (np.arange(utterances) < utterances / 5).astype(int)
    margin = 196 * (0.2 * 0.8 / utterances) ** 0.5
    interval = central_interval(bootstrap(errors, np.ones(utterances, int)))
    assert interval == pytest.approx([20 - margin, 20 + margin], abs=margin / 8)


def test_results_merge_and_read_back(tmp_path):
    save_results(tmp_path, [decode(tmp_path, ["u"], ["a b"], ["a"], name) for name in ("greedy", "beam")])
    save_results(tmp_path, [decode(tmp_path, ["u"], ["a b"], ["a b"], unit="phone")])
    rows = read_results(tmp_path)
    assert [(row["decoder"], row["wer"]) for row in rows] == [("greedy", 0), ("beam", 50)]
    assert read_decode(tmp_path, rows[1])[0].hypotheses == ["a"]
    assert (tmp_path / "decode/test/greedy/wer.txt").read_text().startswith("%PER 0.00")
    assert (tmp_path / "decode/test/beam/wer.txt").read_text().startswith("%WER 50.00 [ 1 / 2, 0 ins, 1 del")


@pytest.mark.parametrize(("content", "cause"), [("[{", "damaged"), ('[{"format_version": 2}]', "version 2")])
def test_unreadable_results_are_not_overwritten(tmp_path, content, cause):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(UserError, match=cause):
        save_results(tmp_path, [])
    assert (tmp_path / "results.json").read_text() == content


def test_breakdowns():
    scores = Scores(["1", "2", "3"], ["x", "x", "y"], ["a b c d", "a", ""], ["e b c", "e", "f"])
    assert [group[:4] for group in scores.by_speaker()] == [("y", 1, 0, 1), ("x", 2, 5, 3)]
    assert [(group.name, group.errors) for group in scores.by_length()] == [("0", 1), ("1", 1), ("4–7", 2)]
    assert list(scores.confusions(5).values()) == [[(("a", "e"), 2)], [(("d", ""), 1)], [(("", "f"), 1)]]
    assert "REF: [a] b c [d]\nHYP: [e] b c [*]" in describe(scores)


def test_cer_leads_for_mandarin_and_ignores_its_spaces(tmp_path):
    scores = score(tmp_path, "u1 今天 天气 很好\n", "u1 今天天汽很好。\n")
    assert describe(scores).startswith("%CER 16.67 [ 1 / 6 ]")


def test_a_sentence_is_wrong_whenever_a_word_is(tmp_path):
    assert "%SER 50.00" in describe(score(tmp_path, "u1 ไป โรงเรียน\nu2 ข้าว\n", "u1 ไป โรง เรียน\nu2 ข้าว\n"))


def test_both_formats_and_untidy_text_score_alike(tmp_path):
    ref = "\ufeff;; a comment\r\n<s> IT’S  A\tCAFE\u0301, </s> (no)\r\n\r\n(0123) \r\n"
    assert score(tmp_path, ref, "0123\nno\tit's a\xa0café\n").row["errors"] == 0


def test_empty_reference_and_missing_hypothesis(tmp_path, caplog):
    row = score(tmp_path, "u1\nu2 a b c\nu3 d\n", "u1 x y\nu3 d\n").row
    assert (row["insertions"], row["deletions"], row["wer"]) == (2, 3, 125)
    assert "no hypothesis for 1 of 3" in caplog.text


@pytest.mark.parametrize(
    ("ref", "hyp", "message"),
    [
        ("u1 a\nu1 b\n", "u1 a\n", "ref:2: the id 'u1' comes twice"),
        ("a (u1)\nb (u2)\nc\n", "u1 a\n", "ref:3: no utterance id"),
        ("{ a / { b } (u1)\n", "u1 a\n", "ref:1: braces that do not match"),
        ("u1 a\n", "u2 a\n", "hyp: 1 of its ids are not in"),
        ("", "", "ref: no words"),
        pytest.param("u1 " + "a" * (MAX_CHARACTERS + 1), "", "ref:1: more than", id="long"),
    ],
)
def test_bad_files_are_refused(tmp_path, ref, hyp, message):
    with pytest.raises(UserError, match=message):
        score(tmp_path, ref, hyp)


def test_command_prints_the_runs_own_row_without_heavy_imports(tmp_path):
    row = decode(tmp_path, ["u 1", "u 2"], ["a b", "c"], ["a", "c d"])
    command = [sys.executable, "-X", "importtime", "-m", "asrkit.score", "ref.trn", "hyp.trn", "--json"]
    done = subprocess.run(command, cwd=tmp_path / "decode/test/greedy", capture_output=True, text=True)
    assert json.loads(done.stdout) == row | {"set": "ref.trn", "decoder": "hyp.trn"}
    assert not re.search(r"\b(torch|scipy|matplotlib)\b", done.stderr)
