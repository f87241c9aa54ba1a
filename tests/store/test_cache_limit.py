import os
import subprocess
import sys

import pytest

from asrkit.config import DataConfig, FeatureConfig, LMConfig
from asrkit.data.sets import prepare_data
from asrkit.decoding.lm_source import prepare_lm
from asrkit.errors import UserError
from asrkit.store.cache_limit import holding_cache, limited_cache
from asrkit.tokenizer.g2p import cached_g2p

JOB = """
from asrkit.store.cache_limit import holding_cache
with holding_cache():
    print("holding", flush=True)
    input()
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path))
    monkeypatch.setenv("ASRKIT_CACHE_GB", "0")
    return tmp_path


def write(path, read=0, written=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(1000))
    os.utime(path, (read, written))
    return path


def finish_a_job():
    with limited_cache():
        pass


def test_what_was_used_longest_ago_goes_first(cache, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE_GB", "2.5e-6")
    times = [(1, 1), (9, 0), (2, 2), (0, 8)]
    paths = [write(cache / f"features-v2/set/00/{n}", *each) for n, each in enumerate(times)]
    finish_a_job()
    assert [path.exists() for path in paths] == [False, True, False, True]


def test_all_that_asrkit_caches_is_trimmed_and_nothing_else(cache, tone_corpus):
    others = {write(cache / name) for name in ("notes.txt", "lm/mine/text.txt", "lm/my.arpa", "g2p/mine.npz")}
    with limited_cache():
        prepare_data(DataConfig(train=str(tone_corpus / "test.jsonl")), FeatureConfig(), cache)
        prepare_lm(LMConfig(), ["yes no"], "basic")
        cached_g2p({"no": ["N OW"], "on": ["AA N"]})
        assert len(list(cache.rglob("*.np[yz]"))) == 5
    assert {path for path in cache.rglob("*") if path.is_file() and path.stat().st_size} == others


def test_nothing_goes_while_a_job_runs_and_a_killed_job_holds_nothing(cache):
    entry = write(cache / "features-v2/set/00/0")
    with subprocess.Popen([sys.executable, "-c", JOB], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline()
        finish_a_job()
        assert entry.exists()
        job.kill()
    with holding_cache():
        finish_a_job()
        assert entry.exists()
    finish_a_job()
    assert not entry.exists() and not list(cache.glob("locks/job-*"))


def test_a_job_that_is_stopped_keeps_the_cache_for_its_return(cache):
    entry = write(cache / "features-v2/set/00/0")
    with pytest.raises(SystemExit), limited_cache():
        sys.exit(144)
    assert entry.exists()


def test_a_cache_that_cannot_be_written_stops_no_job(cache, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE", str(write(cache / "file") / "cache"))
    finish_a_job()
    assert [path.name for path in cache.iterdir()] == ["file"]


@pytest.mark.parametrize("size", ["20 GB", "-1", "nan"])
def test_a_bad_size_is_refused_before_the_job(size, cache, monkeypatch):
    monkeypatch.setenv("ASRKIT_CACHE_GB", size)
    with pytest.raises(UserError, match="ASRKIT_CACHE_GB"), limited_cache():
        pytest.fail("the job began")
