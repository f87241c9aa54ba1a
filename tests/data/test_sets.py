"""Preparation, the feature cache and the check, on recordings of noise."""

import logging
import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from asrkit.audio import decoders
from asrkit.audio.fbank import Fbank
from asrkit.audio.reading import read_audio
from asrkit.config import DataConfig, FeatureConfig
from asrkit.data import cache
from asrkit.data.check import check_data
from asrkit.data.sets import hold_out, prepare_data, prepare_sets
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError

HEADER = "id,audio,text,speaker,start,duration,channel\n"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "cache"))


def record(name, seconds=1.0, rate=8000, level=3000):
    noise = np.random.default_rng(zlib.crc32(name.encode())).normal(0, level, round(seconds * rate))
    soundfile.write(name, noise.astype(np.int16), rate)


def manifest(name, count, *rows):
    for i in range(count):
        record(f"{name}{i}.wav")
    clean = [f"{name}{i},{name}{i}.wav,One two!" for i in range(count)]
    Path(f"{name}.csv").write_text(HEADER + "\n".join([*clean, *rows]), encoding="utf-8")
    return f"{name}.csv"


def prepare(train, dev=None, test=None):
    return prepare_data(DataConfig(train=train, dev=dev, test=test), FeatureConfig(silence="keep"), Path())


def check(*sources):
    return check_data(prepare(*sources), lambda text: 3 * len(text))


def fbank(path, rate):
    return Fbank(rate)(torch.from_numpy(read_audio(path, rate))).numpy()


def test_features_are_those_of_the_file_at_the_corpus_rate():
    assert prepare(manifest("a", 3)).sample_rate == 8000
    record("wide.wav", rate=44100)
    data = prepare(manifest("a", 3, "w,wide.wav,one"), manifest("d", 1, "r,d0.wav,rounded,,,0.996"))
    train, dev = data.sets["train"], data.sets["dev"]
    assert data.sample_rate == 16000
    assert train.utterances[0] == Utterance("a0", str(Path("a0.wav").absolute()), "one two", "a0", 0, 1)
    assert train.frames.tolist() == [98] * 4
    np.testing.assert_allclose(train.features(3), fbank("wide.wav", 16000), atol=0.01)
    for i in range(2):
        np.testing.assert_array_equal(dev.features(i), fbank("d0.wav", 16000))


def test_a_repeat_reads_no_audio_but_a_changed_file_is_never_stale(monkeypatch):
    monkeypatch.setattr(cache, "CLOCK_TICK_NS", 0)
    sources = manifest("a", 2), manifest("d", 20)
    before = prepare(*sources).sets["dev"]
    with monkeypatch.context() as patch:
        patch.delattr(soundfile.SoundFile, "__init__")
        assert prepare(*sources).sets["dev"].fingerprint == before.fingerprint
    status = Path("d0.wav").stat()
    record("other.wav")
    Path("d0.wav").write_bytes(Path("other.wav").read_bytes())
    os.utime("d0.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    after = prepare(*sources).sets["dev"]
    assert after.fingerprint != before.fingerprint
    np.testing.assert_array_equal(after.features(0), fbank("other.wav", 8000))


def test_fingerprints_follow_texts_but_not_paths(tmp_path):
    before = prepare(manifest("a", 3)).sets["train"].fingerprint
    shutil.copytree(tmp_path, tmp_path / "moved", ignore=shutil.ignore_patterns("cache"))
    assert prepare("moved/a.csv").sets["train"].fingerprint == before
    Path("a.csv").write_text(Path("a.csv").read_text().replace("two", "too"))
    assert prepare("a.csv").sets["train"].fingerprint != before


def test_two_builders_share_a_cache_and_damage_is_mended(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)  # the builders share one process
    source = manifest("a", 40)
    with ThreadPoolExecutor(2) as pool:
        first, second = (data.sets["train"] for data in pool.map(prepare, [source] * 2))
    assert first == second
    expected = first.features(0)
    for size in (0, 100):
        os.truncate(first.entries[0].file, size)
        np.testing.assert_array_equal(prepare(source).sets["train"].features(0), expected)


@pytest.mark.parametrize(
    ("speakers", "each"), [(19, 50), (20, 50), (20, 5000), (28, 54), (400, 1), (2000, 100)]
)
def test_hold_out(speakers, each):
    utterances = [Utterance(f"{s}-{i}", "", "a", str(s)) for s in range(speakers) for i in range(each)]
    train, dev, _ = hold_out(utterances)
    assert len(train) + len(dev) == len(utterances)
    assert min(len(utterances) / 30, 2000) <= len(dev) <= len(utterances) / 10
    assert {u.speaker for u in train}.isdisjoint(u.speaker for u in dev) == (speakers >= 20)
    assert hold_out(utterances[::-1])[1] == dev[::-1]


def test_fewer_hours_are_part_of_more_and_dev_stays_the_same():
    source = manifest("a", 20)

    def sets(seconds):
        data = DataConfig(train=source, hours=seconds / 3600)
        found = prepare_data(data, FeatureConfig(silence="keep"), Path()).sets
        return [{u.id for u in found[name].utterances} for name in ("train", "dev")]

    (few, dev), (more, same_dev), (everything, _) = sets(4.5), sets(9.5), sets(100)
    assert [len(few), len(more), len(everything)] == [5, 10, 18]
    assert few < more < everything and dev == same_dev and not dev & everything


def test_a_header_only_dev_set_is_held_out_and_its_copies_leave_training(caplog):
    caplog.set_level(logging.INFO, "asrkit")
    sets = check(manifest("a", 10, *[f"copy{i},a{i}.wav,One two" for i in range(10)]), manifest("d", 0)).sets
    assert len(sets["dev"]) == 2
    assert {u.audio for u in sets["train"].utterances}.isdisjoint(u.audio for u in sets["dev"].utterances)
    assert "2 utterances were held out" in caplog.text


def test_names_of_test_sets():
    train, x, y = manifest("a", 2), manifest("x", 1), manifest("y", 1)
    for test, names in [(None, []), (x, ["test"]), ([x, y], ["x", "y"]), ({"both": [x, y]}, ["both"])]:
        assert list(prepare(train, None, test).sets) == ["train", "dev", *names]
    assert list(prepare_sets(DataConfig(test=x), FeatureConfig(8000))) == ["x"]
    for test in ({"../up": x}, {"dev": x}, [x, x]):
        with pytest.raises(UserError, match="name"):
            prepare(train, None, test)


def test_test_utterances_are_never_left_out():
    record("tiny.wav", 0.01)
    record("quiet.wav", level=0)
    rows = ["tiny,tiny.wav,one", "quiet,quiet.wav,one"]
    train = manifest("a", 20, rows[1], "short,a0.wav,one two,,0,0.1", "half,a1.wav,one,ann,0,0.5")
    checked = check(train, manifest("d", 1), manifest("t", 1, *rows, "blank,t0.wav,,ann"))
    test, summary = checked.sets["test"], "\n".join(checked.summary)
    assert (len(checked.sets["train"]), len(test)) == (21, 4)
    assert test.features(1).shape == (0, 80)
    assert np.isfinite(test.features(2)).all()
    assert "test shares 1 of 1 speakers and 3 of 4 sentences" in summary
    assert "scored as they are. 3 cases: tiny, quiet, blank" in summary


def test_leaving_out_much_of_the_corpus_is_an_error():
    with pytest.raises(UserError, match=r"too much(.|\n)*too short for its labels"):
        check_data(prepare(manifest("a", 5)), lambda text: 99)


def test_segments_leak_only_if_they_overlap():
    record("long.wav", 10)
    train, dev = manifest("a", 3, "first,long.wav,one,,0,4"), manifest("d", 1)
    assert len(check(train, dev, manifest("t", 0, "next,long.wav,one,,3.9,4")).sets["test"]) == 1
    with pytest.raises(UserError, match="test: inside: the same audio as first in train"):
        check(train, dev, manifest("t", 0, "inside,long.wav,one,,1,2"))
    with pytest.raises(UserError, match="dev: a0: the same audio"):
        check(train, train)
    assert any("also in dev" in line for line in check(train, dev, dev).summary)


def test_a_long_list_of_faults_is_kept_whole_in_a_file():
    with pytest.raises(UserError, match="150 faults") as error:
        prepare(manifest("a", 0, *[f"u{i},u{i}.wav,one" for i in range(150)]))
    assert len(Path(str(error.value).split("listed in ")[1]).read_text().splitlines()) == 150


def test_every_planted_fault_is_named_in_one_run(caplog):
    caplog.set_level(logging.INFO, "asrkit")
    for name, seconds in {"b": 1, "long": 61, "endless": 601, "void": 0, "slow": 9, "cut": 3}.items():
        record(f"{name}.flac" if name == "cut" else f"{name}.wav", seconds)
    record("quiet.wav", level=0)
    Path("empty.wav").touch()
    Path("junk.wav").write_text("not audio" * 99)
    os.truncate("cut.flac", 20_000)
    soundfile.write("nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    errors = {
        "missing,missing.wav,one": "missing: ",
        "empty,empty.wav,one": "empty: ",
        "junk,junk.wav,one": "junk: ",
        "cut,cut.flac,one": "cut: ",
        "nan,nan.wav,one": "nan: ",
        "void,void.wav,one": "void: ",
        "endless,endless.wav,one": "endless: ",
        "over,b.wav,one,,0.5,2": "over: ",
        "after,b.wav,one,,5": "after: ",
        "side,b.wav,one,,,,1": "side: ",
        "a0,b.wav,one": "a0 is a duplicate",
        "when,b.wav,one,,soon": "'soon' is not a time",
        "zero,b.wav,one,,0,0": "zero does not end",
        "nowhere,,one": "no audio for nowhere",
        "textless,b.wav": "'textless'",
    }
    warnings = {
        "blank,b.wav,...": "write what is said. 1 case: blank",
        "quiet,quiet.wav,one": "channel. 1 case: quiet",
        "long,long.wav,one": "segments. 1 case: long",
        f"short,b.wav,{'one ' * 20}": "subsampling. 1 case: short",
        f"fast,b.wav,{'one ' * 7}": "transcript. 1 case: fast",
        "slow,slow.wav,one": "transcript. 1 case: slow",
        "rare,b.wav,onë two": "rare (ë)",
    }
    errors["again,b.wav,two"] = "rows with different text lack a start or an end"
    train = manifest("a", 250, *errors, *warnings)
    soundfile.write("leak.flac", *soundfile.read("a1.wav", dtype="int16"))
    with pytest.raises(UserError, match=f"{len(errors) + 1} faults") as error:
        check(train, manifest("d", 1), manifest("t", 1, "leak,leak.flac,one", "new,t0.wav,one twø"))
    for sign in [*errors.values(), "leak: the same audio as a1"]:
        assert sign in str(error.value)
    for sign in [*warnings.values(), "new (ø)", "alphabet: 6 characters"]:
        assert sign in caplog.text


def summary(**settings):
    data = prepare_data(DataConfig(**settings), FeatureConfig(silence="keep"), Path())
    return "\n".join(check_data(data, lambda text: 1).summary)


@pytest.mark.parametrize(("duration", "fits"), [(1.45, True), (1.55, False)])
def test_a_segment_may_end_half_a_second_past_its_recording(duration, fits):
    assert (not prepare(manifest("a", 3, f"late,a0.wav,One two!,,0,{duration}")).faults) == fits


def test_segments_of_a_long_mp3_cost_one_decode_for_all_sets(monkeypatch):
    record("long.mp3", 40)
    passes, blocks = [], decoders.FFmpeg.blocks
    monkeypatch.setattr(decoders.FFmpeg, "blocks", lambda *args: passes.append(1) or blocks(*args))
    data = prepare(manifest("a", 0, *[f"u{i},long.mp3,one,,{i},1" for i in reversed(range(40))]))
    assert (len(passes), len(data.sets["train"]), len(data.sets["dev"])) == (1, 36, 4)
    whole, dev = read_audio("long.mp3", 8000), data.sets["dev"]
    for i, utterance in enumerate(dev.utterances):
        samples = torch.from_numpy(whole[round(8000 * utterance.start) :][:8000])
        np.testing.assert_array_equal(dev.features(i), Fbank(8000)(samples).numpy())


def test_the_check_says_what_was_used_ignored_mixed_and_dropped():
    manifest("a", 4)
    sides = np.random.default_rng(0).normal(0, 0.1, (16000, 2)) * np.eye(2).repeat(8000, 0)
    soundfile.write("call.wav", sides, 8000)
    rows = ["File,Words,Mood,duration", "call.wav,one [noise],,", "a0.wav,one,,0.3", "a1.wav,one,,"]
    Path("m.csv").write_text("\n".join(rows))
    for _ in range(2):  # the second time from the cache
        text = summary(train="m.csv", dev=manifest("d", 1), columns={"text": "Words"})
        assert "m.csv: columns used: audio = File, text = Words, duration = duration; ignored: Mood" in text
        assert "different speech were mixed; name a channel. 1 case: call\n" in text + "\n"
        assert "{duration: null}'. 1 case: a0\n" in text
        assert "train: 1 noise tag(s)" in text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"columns": {"speaker": "Whoo"}}, "data.columns.speaker: matches nothing"),
        ({"columns": {"voice": "Who"}}, "no field is called voice"),
        ({"columns": "audio"}, "must pair fields with columns"),
        ({"tiers": ["Ann"]}, "data.tiers.Ann: matches nothing"),
        ({"transcript_suffix": ".mb"}, "data.transcript_suffix: matches nothing"),
    ],
)
def test_a_setting_that_matches_nothing_is_an_error(setting, message):
    with pytest.raises(UserError, match=message):
        summary(train=manifest("a", 3), **setting)


def test_one_table_with_a_split_column_gives_all_three_sets():
    manifest("a", 5)
    splits = ["train", "Train", "validation", "test", "test"]
    Path("m.csv").write_text(
        "audio,text,split\n" + "\n".join(f"a{i}.wav,one,{s}" for i, s in enumerate(splits))
    )
    ids = {name: [u.id for u in s.utterances] for name, s in check("m.csv", "m.csv", "m.csv").sets.items()}
    assert ids == {"train": ["a0", "a1"], "dev": ["a2"], "test": ["a3", "a4"]}


def test_a_folder_with_awkward_names_and_strays_passes_and_names_them():
    Path("f").mkdir()
    for name in ("caf\udce9", "x" * 245, "plain", "stray\udce9"):
        record(f"{len(name)}.wav")
        Path(f"{len(name)}.wav").rename(f"f/{name}.wav")
        Path(f"f/{name.replace('stray', 'orphan')}.txt").write_text("one")
    text = summary(train="f")
    assert r"f/stray\xe9.wav" in text and r"f/orphan\xe9.txt" in text
    sets = prepare_sets(DataConfig(test="f"), FeatureConfig(8000))
    assert [u.id for u in sets["f"].utterances] == [r"caf\xe9", "plain", "x" * 245]
