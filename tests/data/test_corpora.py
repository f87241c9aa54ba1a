import errno
import gzip
import hashlib
import io
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import Mock

import pytest
import soundfile

from asrkit import Run
from asrkit.data.corpora import (
    an4,
    corpus_lexicon,
    demo,
    download,
    gutenberg,
    librispeech,
    load_corpus,
    locating,
    with_downloads,
)
from asrkit.data.corpora.download import Remote
from asrkit.errors import UserError

AN4 = {
    "etc/an4.dic": "GO G OW\n",
    "etc/an4.lm.DMP": "\0",
    "etc/an4_train.transcription": "<s> GO </s> (an1-fash-b)\r\n<s> U M SIX </s> (cen2-mdms2-b)\r\n\r\n",
    "etc/an4_test.transcription": "RUBOUT G (an406-fcaw-b)\n",
    "wav/an4_clstk/fash/an1-fash-b.sph": "",
    "wav/an4_clstk/mdms2/cen2-mdms2-b.sph": "",
    "wav/an4test_clstk/fcaw/an406-fcaw-b.sph": "",
}
MINI = ["/train-clean-5.tar.gz", "/dev-clean-2.tar.gz"]


def librispeech_part(part):
    folder = f"LibriSpeech/{part}/19/198"
    return {
        f"{folder}/19-198.trans.txt": f"19-198-0000 {part}\n19-198-0001 IT'S TWO\n",
        f"{folder}/19-198-0000.flac": "",
        f"{folder}/19-198-0001.flac": "",
    }


def archive(files):
    """A text is a file, and a path a link to there."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            else:
                member.size = len(content)
            tar.addfile(member, io.BytesIO(str(content).encode()))
    return buffer.getvalue()


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files[self.path]
        fault = self.server.faults.pop(0) if self.server.faults else None
        asked = self.headers["Range"] if self.server.has_ranges else None
        start = int(asked.removeprefix("bytes=").removesuffix("-")) if asked else 0
        self.server.starts.append(start)
        if status := {"busy": 503, "absent": 404}.get(fault, 416 if start >= len(body) else None):
            return self.send_error(status)
        self.send_response(206 if asked else 200)
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        body = {"short": body[start:-9], "long": body[start:] * 2}.get(fault, body[start:])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:20] if fault in ("cut", "stall") else body)
        if fault == "stall":
            self.rfile.read()  # until the client gives up
        return None

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Tiny corpora on loopback, in place of every real address."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.faults = {}, [], []
    server.has_ranges, server.starts, server.waits = True, [], []

    def publish(name, body):
        server.files[f"/{name}"] = body
        return Remote(
            f"http://127.0.0.1:{server.server_port}/{name}", len(body), hashlib.md5(body).hexdigest()
        )

    parts = {
        p: (publish(f"{p}.tar.gz", archive(librispeech_part(p))), 2) for p in librispeech.LIBRISPEECH_PARTS
    }
    remote = publish("an4.tar.gz", archive({f"an4-{an4.AN4_COMMIT}/{name}": AN4[name] for name in AN4}))
    monkeypatch.setattr(download, "time", Mock(sleep=server.waits.append, monotonic=time.monotonic))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(librispeech, "LIBRISPEECH_PARTS", parts)
    monkeypatch.setattr(an4, "AN4_ARCHIVE", Remote(remote.url))
    monkeypatch.setattr(an4, "AN4_UTTERANCES", {"train": 2, "test": 1})
    monkeypatch.setattr(
        librispeech, "LIBRISPEECH_LEXICON", publish("lexicon.txt", b"A AH0\n")._replace(md5=None)
    )
    monkeypatch.setattr(
        librispeech, "LIBRISPEECH_LMS", {"tgsmall": publish("lm.gz", b"\\data\\")._replace(md5=None)}
    )
    threading.Thread(target=server.serve_forever, args=(0.001,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_the_demo_is_twenty_minutes_in_three_megabytes_with_unseen_voices(tmp_path):
    sets = load_corpus("demo", tmp_path)
    assert list(sets) == ["train", "dev", "test"]
    everything = [utterance for utterances in sets.values() for utterance in utterances]
    speakers = [{utterance.speaker for utterance in utterances} for utterances in sets.values()]
    assert sum(map(len, speakers)) == len(set().union(*speakers))
    assert len({utterance.id for utterance in everything}) == len(everything)
    assert {w for u in everything for w in u.text.split()} == {
        w for u in sets["train"] for w in u.text.split()
    }
    assert 18 < sum(soundfile.info(utterance.audio).duration for utterance in everything) / 60 < 23
    assert sum(path.stat().st_size for path in demo.DEMO_DIR.rglob("*.*")) <= 3_000_000


@pytest.mark.parametrize("corpus_dir", ["", "speech", "speech/é [1]", "speech/é [1]/an4"])
def test_an4_is_found_from_its_root_or_above(corpus_dir, tmp_path, server, caplog):
    root = tmp_path / "speech/é [1]/an4"
    write(root, AN4)
    sets = load_corpus("an4", tmp_path / corpus_dir)
    assert [(u.id, u.text, u.speaker) for u in sets["train"] + sets["test"]] == [
        ("an1-fash-b", "GO", "fash"),
        ("cen2-mdms2-b", "U M SIX", "mdms2"),
        ("an406-fcaw-b", "RUBOUT G", "fcaw"),
    ]
    assert sets["test"][0].audio == str(root / "wav/an4test_clstk/fcaw/an406-fcaw-b.sph")
    assert corpus_lexicon("an4", tmp_path / corpus_dir) == root / "etc/an4.dic"
    assert not server.requests
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("librispeech_mini", {"train": ["train-clean-5"], "test": ["dev-clean-2"]}),
        (
            "librispeech_960",
            {
                "train": ["train-clean-100", "train-clean-360", "train-other-500"],
                "dev": ["dev-clean", "dev-other"],
                "test-clean": ["test-clean"],
                "test-other": ["test-other"],
            },
        ),
    ],
)
def test_librispeech_is_downloaded_once(name, expected, tmp_path, server):
    sets = load_corpus(name, tmp_path / "new")
    assert {split: [u.text for u in utterances[::2]] for split, utterances in sets.items()} == expected
    assert load_corpus(name, tmp_path / "new") == sets
    assert len(server.requests) == sum(map(len, expected.values()))


def test_only_the_missing_part_is_downloaded_and_audio_has_any_extension(tmp_path, server):
    files = {name.replace(".flac", ".OPUS"): text for name, text in librispeech_part("train-clean-5").items()}
    chapter = "LibriSpeech/train-clean-5/19/198"
    write(tmp_path, files | {f"{chapter}/19-198-0001.flac": "", f"{chapter}/._19-198.trans.txt": "junk"})
    sets = load_corpus("librispeech_mini", tmp_path / "LibriSpeech")
    assert [Path(u.audio).suffix for u in sets["train"]] == [".OPUS", ".flac"]
    assert sets["test"][0].audio == str(tmp_path / "LibriSpeech/dev-clean-2/19/198/19-198-0000.flac")
    assert server.requests == ["/dev-clean-2.tar.gz"]


@pytest.mark.parametrize(
    ("lost", "message"),
    [("19-198-0001.flac", "no audio .* 19-198-0001"), ("19-198.trans.txt", "should be 2")],
)
def test_an_incomplete_corpus_is_an_error(lost, message, tmp_path):
    write(tmp_path, librispeech_part("train-clean-5"))
    next(tmp_path.rglob(lost)).unlink()
    with pytest.raises(UserError, match=f"train-clean-5 is incomplete.*{message}"):
        load_corpus("librispeech_mini", tmp_path)


@pytest.mark.parametrize("name", ["an4", "librispeech_mini"])
@pytest.mark.parametrize("fault", ["short", "cut", "busy"])
def test_a_broken_download_is_fetched_again(name, fault, tmp_path, server):
    server.faults = [fault]
    assert len(load_corpus(name, tmp_path)["train"]) == 2
    assert server.requests[0] == server.requests[1]


@pytest.fixture
def fetch(tmp_path):
    """Downloads one archive, and returns its bytes."""

    def fetch():
        download.download(librispeech.LIBRISPEECH_PARTS["dev-clean-2"][0], tmp_path / "file")
        assert [path.name for path in tmp_path.iterdir() if path.suffix != ".lock"] == ["file"]
        return (tmp_path / "file").read_bytes()

    return fetch


def test_a_download_goes_on_where_it_broke_however_often(fetch, server):
    server.faults = ["cut"] * 6 + ["busy"] * 2
    assert fetch() == server.files[MINI[1]]
    assert server.starts == [0, 20, 40, 60, 80, 100, 120, 120, 120]
    assert server.waits == [2] * 6 + [5, 15]


def test_a_silent_connection_counts_as_broken(fetch, server, monkeypatch):
    monkeypatch.setattr(download, "SILENCE_SECONDS", 1)
    server.faults = ["stall"]
    assert fetch() == server.files[MINI[1]] and server.starts[-1] == 20


def test_the_next_command_goes_on_with_a_download_that_failed(fetch, server):
    server.faults = ["cut"] + ["busy"] * 4
    with pytest.raises(UserError, match=r"503.*repeat the command to go on"):
        fetch()
    assert fetch() == server.files[MINI[1]] and server.starts[-1] == 20


def test_a_server_without_ranges_starts_again_but_not_for_ever(fetch, server):
    server.has_ranges, server.faults = False, ["cut"] * 7
    with pytest.raises(UserError, match="closed early"):
        fetch()
    assert fetch() == server.files[MINI[1]]


@pytest.mark.parametrize(("part", "requests"), [(None, 1), (b"other", 2), (bytes(9999), 2)])
def test_a_part_that_is_whole_is_kept_and_a_wrong_one_is_not(part, requests, fetch, server, tmp_path):
    (tmp_path / ".file.part").write_bytes(part or server.files[MINI[1]])
    assert fetch() == server.files[MINI[1]] and len(server.requests) == requests


@pytest.mark.parametrize(("fault", "tries", "message"), [("absent", 1, "404"), ("long", 5, "wrong checksum")])
def test_hopeless_downloads_end(fault, tries, message, fetch, server):
    server.faults = [fault] * 9
    with pytest.raises(UserError, match=message):
        fetch()
    assert len(server.requests) == tries


def test_a_full_disk_ends_a_download_at_once(fetch, server, monkeypatch):
    monkeypatch.setattr(Path, "open", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(UserError, match="No space left"):
        fetch()
    assert not server.waits


def test_a_download_shows_its_progress(fetch, server, monkeypatch, caplog):
    monkeypatch.setattr(download, "PROGRESS_SECONDS", 0)
    caplog.set_level("INFO", "asrkit")
    server.faults = ["cut"]
    fetch()
    assert f"({20 / len(server.files[MINI[1]]):.0%}), at" in caplog.text and "(100%), at" in caplog.text


def test_an_archive_put_in_place_is_used_unless_it_is_broken(tmp_path, server):
    (tmp_path / "train-clean-5.tar.gz").write_bytes(server.files[MINI[0]])
    (tmp_path / "dev-clean-2.tar.gz").write_bytes(server.files[MINI[1]][::-1])
    load_corpus("librispeech_mini", tmp_path)
    assert server.requests == MINI[1:]


def test_a_failing_server_gives_the_address_and_where_to_put_the_file(tmp_path, server):
    server.faults = ["busy"] * 5
    with pytest.raises(UserError, match=f"{an4.AN4_ARCHIVE.url} .* save it as {tmp_path / 'an4.tar.gz'}"):
        load_corpus("an4", tmp_path)
    assert [path for path in tmp_path.iterdir() if path.suffix != ".lock"] == []


def test_no_connection_is_one_short_message(tmp_path, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=r"an4.tar.gz \(\[Errno \d+\] Connection refused\); fetch it"):
        load_corpus("an4", tmp_path)


@pytest.mark.parametrize("kind", ["parent", "link"])
def test_an_archive_that_leads_outside_is_refused(kind, tmp_path, server):
    top = f"an4-{an4.AN4_COMMIT}"
    members = {
        "parent": {f"{top}/../../escaped": "x"},
        "link": {f"{top}/link": tmp_path, f"{top}/link/escaped": "x"},
    }
    server.files["/an4.tar.gz"] = archive({f"{top}/first": "x"} | members[kind])
    with pytest.raises(UserError, match="refused"):
        load_corpus("an4", tmp_path / "corpora")
    assert [path.name for path in tmp_path.rglob("[!.]*")] == ["corpora", "an4.tar.gz"]


def test_what_a_killed_process_left_is_neither_used_nor_kept(tmp_path):
    write(tmp_path / ".partial-0123abcd-an4", {"etc/an4_train.transcription": ""})
    write(tmp_path, {".partial-0123abcd-an4.tar.gz": "half"})
    assert len(load_corpus("an4", tmp_path)["train"]) == 2
    assert not list(tmp_path.glob(".partial*"))


def test_runs_that_start_together_share_one_download(tmp_path, server):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(load_corpus, ["librispeech_mini"] * 3, [tmp_path] * 3)
    assert others == [first, first]
    assert server.requests == MINI


def test_a_read_only_folder_is_never_written(tmp_path, server, monkeypatch):
    folder = tmp_path / "corpora"
    write(folder, AN4 | {"lm/lm.gz": "\\data\\"})
    before = sorted(folder.rglob("*"))
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(locating.os, "access", lambda path, mode: False)  # permissions do not bind root
    assert len(load_corpus("an4", folder)["train"]) == 2
    assert with_downloads("lm.arpa", "tgsmall", folder) == str(folder / "lm/lm.gz")
    for _ in range(2):
        assert corpus_lexicon("librispeech_100", folder).read_text() == "A AH0\n"
    with pytest.raises(UserError, match=r"read-only .*train-clean-5.tar.gz"):
        load_corpus("librispeech_mini", folder)
    assert sorted(folder.rglob("*")) == before
    assert server.requests == ["/lexicon.txt"]


def test_a_truncated_language_model_is_fetched_again(tmp_path):
    write(tmp_path, {"lm.gz": "\\da"})
    assert Path(with_downloads("lm.arpa", "tgsmall", tmp_path)).read_text() == "\\data\\"


@pytest.fixture
def books(server, monkeypatch):
    verse = "It was the best of times, it was the worst of times."
    texts = {"A___One.txt": f"I\n\n{verse}\n\nYes.\n\nYes.", "A___Works.txt": f"{verse}\n\nMrs. Ab said no."}
    texts["Jane Austen___Northanger Abbey.txt"] = "No one who had ever seen Catherine"
    server.files["/books.tar.gz"] = archive({f"top/Gutenberg/txt/{name}": texts[name] for name in texts})
    monkeypatch.setattr(gutenberg, "ARCHIVE", Remote(f"http://127.0.0.1:{server.server_port}/books.tar.gz"))
    monkeypatch.setattr(gutenberg, "BOOKS", 2 + gutenberg.LEFT_OUT.read_text().count("___"))


def test_the_books_come_once_without_repeats_or_those_that_librispeech_reads(tmp_path, server, books):
    path, own = with_downloads("lm.text", ["gutenberg", "cmudict"], tmp_path)
    lines = ["it was the best of times it was the worst of times", "yes", "yes", "missus ab said no"]
    assert gzip.decompress(Path(path).read_bytes()).decode().splitlines() == lines and own == "cmudict"
    (tmp_path / "books.tar.gz").unlink()
    assert with_downloads("lm.text", "gutenberg", tmp_path) == path and len(server.requests) == 1


def test_an_archive_that_lacks_a_book_is_refused(tmp_path, books, monkeypatch):
    monkeypatch.setattr(gutenberg, "BOOKS", gutenberg.BOOKS + 1)
    with pytest.raises(UserError, match="does not hold"):
        gutenberg.text(tmp_path)
    assert not (tmp_path / gutenberg.TEXT).exists()


def test_a_run_takes_the_books_by_name_and_prunes_only_them(tmp_path, tiny, books):
    arguments = [
        *tiny,
        "decoder=beam",
        "lm.text=gutenberg",
        "lm.transcript_weight=0.5",
        f"corpus_dir={tmp_path}",
    ]
    run = Run.train(*arguments, f"run_dir={tmp_path}/run")
    pruned = run.recognizer().lm
    assert {"missus", "cad"} < set(pruned.words) and run.config.lm.text == "gutenberg"
    run.decode("lm.prune=[0]", "save=true")
    assert run.recognizer().lm.counts[1] > pruned.counts[1]
    assert "gutenberg" not in run.decode(f"lm.text={tmp_path}/run/decode/dev/beam/ref.trn")[-1]["lm"]


def test_unknown_names(tmp_path):
    with pytest.raises(UserError, match="demo, an4, librispeech_mini"):
        load_corpus("timit", tmp_path)
    with pytest.raises(UserError, match=r"tokenizer.lexicon=FILE"):
        corpus_lexicon("demo", tmp_path)


def test_the_real_corpora_have_their_published_sizes(shared, monkeypatch):
    monkeypatch.undo()  # the real counts, but no way to download
    for corpus in an4, librispeech:
        monkeypatch.delattr(corpus, "download_folder")
    for name, words in [("an4", 773), ("librispeech_mini", 20138)]:
        assert sum(len(u.text.split()) for u in load_corpus(name, shared / "corpora")["test"]) == words
