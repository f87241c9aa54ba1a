"""The THCHS-30 recipe, on tiny archives in the real layout whose synthetic "phones" are tones."""

import hashlib
import json
import runpy
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrkit import Run
from asrkit.data.corpora import corpus_lexicon, download, load_corpus, thchs30
from asrkit.errors import UserError
from asrkit.ngram.arpa import write_arpa
from asrkit.ngram.corpus import number_words
from asrkit.ngram.kneser_ney import estimate

SCRIPT = Path(__file__).parents[2] / "recipes/thchs30/phone_errors.py"
SAID = {"妈": "m a1", "马": "m a3", "的": "d e5", "大妈": "d a4 m a1"}
PHONES = sorted(set(" ".join(SAID.values()).split()))
COUNTS = {"train": 60, "dev": 6, "test": 6}


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    top, rng = tmp_path_factory.mktemp("archives"), np.random.default_rng(0)
    root, time = top / "data_thchs30", np.arange(1600) / 16000
    for name in ("data", *COUNTS, "lm_word", "lm_phone", "../resource/dict"):
        (root / name).mkdir(parents=True)
    tones = {phone: np.sin(2 * np.pi * 450 * (n + 1) * time) for n, phone in enumerate(PHONES)}
    texts = {"word": [], "phone": []}
    for (split, count), speaker in zip(COUNTS.items(), ("A2", "B11", "D4"), strict=True):
        for n in range(count):
            words, name = list(rng.choice(list(SAID), 3)), f"{speaker}_{n}.wav"
            sounds = [part for word in words for part in (*map(tones.get, SAID[word].split()), 0 * time)]
            samples = 0.3 * np.concatenate([0 * time, *sounds])
            soundfile.write(root / "data" / name, samples + rng.normal(0, 0.01, len(samples)), 16000)
            text, phones = " ".join(words), " ".join(map(SAID.get, words))
            written = text.replace(" ", " l = ", 1) if n == 1 else text
            (root / "data" / f"{name}.trn").write_text(f"{written}\npin1 yin1\n{phones}\n", "utf-8")
            (root / split / name).symlink_to(f"../data/{name}")
            (root / split / f"{name}.trn").write_text(f"../data/{name}.trn\n")
            if split == "train":
                texts["word"].append(text), texts["phone"].append(phones)
    for unit, lines in texts.items():
        write_arpa(estimate(number_words(lines), 3), root / f"lm_{unit}/{unit}.3gram.lm")
    entries = "".join(f"{word} {phones}\n" for word, phones in SAID.items())
    (top / "resource/dict/lexicon.txt").write_text(
        f"SIL sil\n<SPOKEN_NOISE> sil\n的 d a4\n{entries}\n", "utf-8"
    )
    (root / "lm_word/lexicon.txt").write_text("<s> sil\n</s> sil\n妈 m a1\n骂 m a4\n", "utf-8")
    for name in "data_thchs30", "resource":
        with tarfile.open(top / f"{name}.tgz", "w:gz", compresslevel=1) as tar:
            tar.add(top / name, name)
    return top


@pytest.fixture(autouse=True)
def published(archives, monkeypatch):
    """The tiny archives' checksums, in place of the real ones, and no way to download."""
    monkeypatch.delattr(download, "urlopen")
    for constant, name in ("SPEECH", "data_thchs30.tgz"), ("RESOURCES", "resource.tgz"):
        md5 = hashlib.md5((archives / name).read_bytes()).hexdigest()
        monkeypatch.setattr(thchs30, constant, download.Remote(f"nowhere/{name}", md5=md5))
    monkeypatch.setattr(thchs30, "UTTERANCES", COUNTS)


@pytest.fixture
def corpus_dir(archives, tmp_path):
    """Holds the two archives, as a user without a network would put them there."""
    (folder := tmp_path / "corpora").mkdir()
    for path in archives.glob("*.tgz"):
        (folder / path.name).write_bytes(path.read_bytes())
    return folder


def test_the_splits_are_read_through_their_links(corpus_dir):
    sets = load_corpus("thchs30", corpus_dir)
    assert {split: len(utterances) for split, utterances in sets.items()} == COUNTS
    assert (sets["test"][1].id, sets["test"][1].speaker) == ("D4_1", "D4")
    assert Path(sets["test"][1].audio).resolve() == corpus_dir / "data_thchs30/data/D4_1.wav"
    assert {word for utterances in sets.values() for u in utterances for word in u.text.split()} == set(SAID)
    assert (
        load_corpus("thchs30", corpus_dir / "data_thchs30")
        == load_corpus("thchs30", corpus_dir.parent)
        == sets
    )


def test_the_lexicons_are_joined_with_the_commonest_pronunciation_first(corpus_dir):
    path = corpus_lexicon("thchs30", corpus_dir)
    lines = path.read_text("utf-8").splitlines()
    assert sorted(lines[:4]) == sorted(f"{word} {phones}" for word, phones in SAID.items())
    assert lines[4:] == ["的 d a4", "骂 m a4"]
    assert corpus_lexicon("thchs30", corpus_dir / "data_thchs30") == path


def test_a_damaged_copy_is_an_error(corpus_dir):
    load_corpus("thchs30", corpus_dir)
    (path := corpus_dir / "data_thchs30/data/B11_0.wav.trn").write_text("../data/B11_0.wav.trn\n")
    with pytest.raises(UserError, match=r"B11_0.wav.trn: is not a line each"):
        load_corpus("thchs30", corpus_dir)
    path.unlink()
    with pytest.raises(UserError, match=r"dev is incomplete.* should be 6"):
        load_corpus("thchs30", corpus_dir)


def test_the_recipe_reports_character_and_phone_errors(corpus_dir, learning, tmp_path, monkeypatch):
    small = [override for override in learning if not override.startswith(("recipe", "data."))]
    run = Run.train("recipe=thchs30", *small, f"corpus_dir={corpus_dir}", f"run_dir={tmp_path}/run")
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), str(run.path)])
    runpy.run_path(str(SCRIPT), run_name="__main__")

    rows = {row["decoder"]: row for row in run.results if row["set"] == "test"}
    words, phones = (
        "".join(u.text + " " for u in thchs30.load(corpus_dir, n)["test"]).split() for n in (0, 2)
    )
    assert rows["beam"]["lm"].startswith("3-gram from word.3gram.lm")
    assert rows["beam"]["characters"] == len("".join(words)) and rows["beam"]["cer"] < 20
    for name, size in (
        ("greedy", len(phones)),
        ("phone_lm", len(phones)),
        ("phone_lm_letters", len("".join(phones))),
    ):
        assert (rows[name]["unit"], rows[name]["words"]) == ("phone", size) and rows[name]["wer"] < 20

    assert Run.compare(run, output=tmp_path / "words")["metric"] == "cer"
    assert "phone_lm" in json.dumps(Run.compare(run, output=tmp_path / "phones", decoder="phone_lm"))
    assert run.decode("decoder.beam=5")[-1]["lm"] == rows["beam"]["lm"]  # and the report takes the new rows
    assert "phone_lm" in (run.path / "report.html").read_text("utf-8")
