import csv
import json
import random
import re
import shutil
import subprocess
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.inference.rendering import render
from asrkit.inference.transcript import TimedWord, Transcript
from asrkit.scoring.alternatives import closest
from asrkit.scoring.edits import count_errors
from asrkit.scoring.from_files import score_files
from asrkit.scoring.transcripts import write_trn

quick = settings(derandomize=True, deadline=None, max_examples=100)
needs_sclite = pytest.mark.skipif(not shutil.which("sctk"), reason="needs sctk")


@pytest.fixture
def score(tmp_path):
    def score(ref, hyp, **options):
        """Each side is a file's name and its text."""
        for name, text in ref, hyp:
            (tmp_path / name).write_bytes(text.encode())
        return score_files(tmp_path / ref[0], tmp_path / hyp[0], **options)

    return score


def sclite(folder, *arguments):
    """Words and errors."""
    output = subprocess.check_output(["sctk", "sclite", *arguments, "-o", "rsum", "stdout"], cwd=folder)
    totals = list(map(int, re.findall(rb"\d+", re.search(rb"\| Sum .*", output)[0])))
    return totals[1], totals[6]


@pytest.mark.parametrize(
    "ref",
    [
        ("ref.csv", 'u1,"Hello, world"\nu2,good day\n'),
        ("ref.csv", "\ufeffMy test set;;\r\n;;\r\nText;Notes;ID\r\nhello world;a;u1\r\ngood day;;u2\r\n"),
        ("ref.csv", ",sentence\nu1,hello world\nu2,good day\n"),
        ("ref.csv", "file,hypothesis,reference\nclips/u1.mp3,x,hello world\nclips/u2.mp3,x,good day\n"),
        ("ref.tsv", "id\ttext\nu1\thello world\nid\ttext\nu2\tgood day\n"),
        ("ref.tsv", 'client_id\tpath\tsentence\nann\tu1.mp3\t"Hello world\nbob\tu2.mp3\tgood day\n'),
        ("ref.txt", "C:\\calls\\u1.WAV\thello world\nC:\\calls\\u2.WAV\tgood day\n"),
        ("ref.txt", "u1|hello world\nu2|good day\n"),
        ("ref.txt", "id text\nu1 hello, world (laughs)\nu2 good, day (laughs)\n"),
        ("ref.txt", "hello world (u1 -1234)\ngood(2) day <sil> (u2 56)\n"),
        (
            "ref.txt",
            "u1 1 ann 0.0 1.0 <o,f0,male> hello\nu2 A bob 0.0 1.0 good day\nu1 1 ann 1.0 2.0 world\n",
        ),
        ("ref.ctm", ";; x\nu1 1 0.5 0.2 world 0.9\nu1 1 0.1 0.2 hello\nu2 1 0 1 good\nu2 1 1 1 day\n"),
        (
            "ref.jsonl",
            '{"audio_filepath": "u1.wav", "text": "hello world"}\n{"audio": "u2", "text": "good day"}',
        ),
        (
            "ref.json",
            json.dumps([{"id": "u1", "text": "hello world"}, {"id": "u2", "text": "good day"}], indent=1),
        ),
    ],
    ids=lambda ref: ref[1][:20],
)
def test_every_layout_gives_the_same_score(score, ref):
    scores = score(ref, ("hyp.txt", "u2 good day\nu1 yellow world\n"))
    assert scores.references == ["hello world", "good day"]
    assert scores.hypotheses == ["yellow world", "good day"]


@quick
@given(
    st.dictionaries(
        st.from_regex(r"[a-cé ,;\"]{0,3}\d", fullmatch=True).map(str.strip),
        st.text("ab ,;\"'|(2)", max_size=8).map(lambda text: " ".join(f"a {text}".split())),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_tables_read_back(tmp_path_factory, texts, separator):
    ref, hyp = (tmp_path_factory.getbasetemp() / name for name in ("ref.csv", "hyp.trn"))
    with ref.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("ID", "Text"), *texts.items()])
    write_trn(hyp, list(texts), list(texts.values()))
    scores = score_files(ref, hyp, "none")
    assert dict(zip(scores.ids, scores.references, strict=True)) == texts
    assert scores.hypotheses == scores.references


@pytest.mark.parametrize("kind", ["text", "json", "ctm", "srt", "vtt"])
@pytest.mark.parametrize("timed", [False, True])
def test_transcribes_own_output(tmp_path, kind, timed):
    words = [TimedWord(text, start, start + 0.5, 1.0) for start, text in enumerate(["open", "a", "door"])]
    output = "".join(render(kind, "calls/call 1.wav", [Transcript(tuple(words))]))
    (tmp_path / "out").mkdir()
    (tmp_path / f"out/call 1.{kind.replace('text', 'txt')}").write_text(output)
    (tmp_path / "hyp").write_text(f"calls/call 1.wav\t{output}" if kind == "text" else output)
    ref = "call_1 1 ann 0.0 1.9 open the\ncall_1 1 ann 2.0 3.0 door" if timed else "call 1\topen the door"
    (tmp_path / "ref").write_text(ref)
    for hyp in ["out"] if kind in ("srt", "vtt") else ["out", "hyp"]:
        row = score_files(tmp_path / "ref", tmp_path / hyp).row
        assert (row["errors"], row["words"]) == (1, 3)
        assert row["utterances"] == 1 + (timed and kind in ("json", "ctm"))


def test_a_manifests_segments_are_joined_for_a_whole_recording(score):
    rows = [
        {"id": f"a-{n}", "audio": "x/a.wav", "start": n, "text": text} for n, text in [(10, "c"), (9, "b")]
    ]
    assert score(("ref", "a.wav\tb c"), ("hyp", "\n".join(map(json.dumps, rows)))).hypotheses == ["b c"]


def test_recordings_of_one_name_are_told_apart_by_their_folders(score):
    scores = score(("ref", "ann/1\tyes\nbob/1\tno\n"), ("hyp", "/x/bob/1.wav\tno\n/x/ann/1.wav\n"))
    assert scores.hypotheses == ["", "no"]


def test_lines_without_ids_keep_their_first_word(score):
    ref, hyp = ("ref", "Well, turn it on\nyes, stop\nno, play\n\n"), ("hyp", "well turn it on\n\nno play")
    with pytest.raises(UserError, match="--by-position"):
        score(ref, hyp)
    scores = score(ref, hyp, by="position")
    assert (scores.row["words"], scores.row["deletions"], scores.row["errors"]) == (8, 2, 2)
    assert score(("ref", "ann a b"), ("hyp", "ann a"), by="id").references == ["a b"]
    with pytest.raises(UserError, match=r"has 4 lines and .* has 5"):
        score(ref, ("hyp", "a\n" * 5), by="position")


@pytest.mark.parametrize(
    ("ref", "hyp", "message"),
    [
        (("r.csv", "u1,hello, world\n"), ("h", "u1 a"), "r.csv:1: more than an id and a text"),
        (("r.csv", "id,text\nu1,hello, world\n"), ("h", "u1 a"), "r.csv:2: more cells"),
        (("r.csv", "Datei;Satz\nu1;a\n"), ("h.csv", "Datei;Satz\nu1;a\n"), "r.csv:1: .*header"),
        (("r.csv", "text\na b\n"), ("h", "u1 a"), "r.csv:2: no id"),
        (("r.csv", "path,text\na.wav,b\na.wav,c\n"), ("h", "a\tb"), "r.csv:3: 'a.wav' comes twice"),
        (("r.stm", "f 1 ann lee 0 1 a\n"), ("h", "f a"), "r.stm:1: expected `file channel speaker"),
        (("r.stm", "f 1 ann 0 1 a\n"), ("h.ctm", "f 1 0 a\n"), "h.ctm:1: expected `file channel start"),
        (("r.stm", "f 1 ann 0 1 a\n"), ("h.ctm", "g 1 0 1 a\n"), "1 of its ids are not in"),
        (("r.stm", "f 1 ann 0 1 a\nf 2 bob 0 1 a"), ("h.ctm", "f 3 0 1 a\n"), "no channel 3"),
        (("r", "u1 a"), ("h", "{ a / b } (u1)"), "h:1: only a reference"),
        (("r", "{" * 99 + "a / b" + "}" * 99 + " (u1)"), ("h", "u1 a"), "r:1: braces"),
        (("r", "{" + "{ a / b }" * 40 + "} (u1)"), ("h", "u1 a"), "r:1: more than 100 alternatives"),
        (("r", "{ a / b } " * 5000 + "(u1)"), ("h", "u1" + " a" * 5000), "r:1: too long"),
        (("r", '{"id": "u1", "text": "a"}\n{"id": "u2"}'), ("h", "u1 a"), "r:2: expected an object"),
        (("r", "u1 Hml *hb <lY Al$Ty"), ("h", "u1 a"), "r: capitals.*--normalizer none"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_what_could_be_misread_is_refused(score, ref, hyp, message):
    with pytest.raises(UserError, match=message):
        score(ref, hyp)


phrases = st.lists(st.sampled_from("abc"), max_size=3).map(" ".join)


@quick
@given(st.lists(st.lists(phrases, min_size=1, max_size=3), min_size=1, max_size=4), phrases, phrases)
def test_no_reading_of_the_alternatives_has_fewer_errors(slots, first, second):
    readings = [" ".join(filter(None, options)) for options in product(*slots)]
    errors = count_errors(readings, [heard := f"{first} {second}"] * len(readings)).errors
    assert errors[readings.index(closest(slots, heard))] == errors.min()


@needs_sclite
def test_alternatives_agree_with_sclite(score, tmp_path):
    pairs = [
        ("i { cannot / can not } go", "i can not go"),
        ("{ uh / @ } yes", "yes"),
        ("{ uh / @ } yes", "oh yes"),
        ("{ a { b / c } / d } e", "a c f"),
        ("{it's/it is} so (uh)", "it is"),
    ]
    ref, hyp = ("".join(f"{pair[side]} (s-{n})\n" for n, pair in enumerate(pairs)) for side in (0, 1))
    row = score(("r", ref), ("h", hyp)).row
    assert (row["words"], row["errors"]) == sclite(tmp_path, "-r", "r", "trn", "-h", "h", "trn", "-i", "rm")


@needs_sclite
@pytest.mark.parametrize("seed", range(5))
def test_stm_against_ctm_agrees_with_sclite(score, tmp_path, seed):
    """With gaps, overlaps, ignored stretches, and words that lie outside their segments."""
    rng, stm, ctm = random.Random(seed), [], []
    for name, channel in product(["one", "two"], "AB"):
        for start in range(1, 30, 3):
            words = [f"w{start}x{n}" for n in range(rng.randrange(4))]
            text = "IGNORE_TIME_SEGMENT_IN_SCORING" if rng.random() < 0.2 else " ".join(words)
            stm.append(
                f"{name} {channel} s{channel} {start} {start + rng.uniform(1.5, 3.5):.2f} <o> {text}\n"
            )
            for n, word in enumerate([*words, "extra"]):
                ctm += [f"{name} {channel} {start - 0.3 + 0.8 * n:.1f} 0.41 {word}\n"] * (rng.random() < 0.8)
    scores = score(("r.stm", "".join(stm)), ("h.ctm", "".join(ctm)))
    expected = sclite(tmp_path, "-r", "r.stm", "stm", "-h", "h.ctm", "ctm")
    assert (scores.row["words"], scores.row["errors"]) == expected
    assert set(scores.speakers) == {"sA", "sB"}


def test_the_command_takes_a_language(tmp_path, command, capsys):
    (tmp_path / "ref").write_text("u1 IŞIK 42", encoding="utf-8")
    (tmp_path / "hyp").write_text("u1 ışık kırk iki", encoding="utf-8")
    command("score", tmp_path / "ref", tmp_path / "hyp", "--language", "tr")
    assert capsys.readouterr().out.startswith("%WER 0.00 [ 0 / 3")
    with pytest.raises(SystemExit, match="unknown language 'xx'"):
        command("score", tmp_path / "ref", tmp_path / "hyp", "--language", "xx")
