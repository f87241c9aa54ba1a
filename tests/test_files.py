"""Text files in, whole files out, and what a command does when its pipe closes or its disk fills."""

import bz2
import errno
import gzip
import lzma
import os
import subprocess
import sys
import time

import pytest

from asrkit.errors import UserError
from asrkit.files import atomic, read_lines, write_text

PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def python(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_text_is_read_or_gets_its_own_cure(tmp_path, suffix):
    path, packed = tmp_path / f"a.txt{suffix}", PACKERS[suffix]("é\r\nb".encode("utf-8-sig"))
    path.write_bytes(packed)
    assert list(read_lines(path)) == ["é\n", "b"]
    with pytest.raises(UserError, match=rf"compressed with .* end its name in \{suffix}"):
        list(read_lines(path.rename(tmp_path / "a.txt")))
    for broken in (packed[:-9], b"plain text, for a while", PACKERS[suffix]((b" " * 99999 + b"\n") * 90)):
        path.write_bytes(broken)
        with pytest.raises(UserError, match=r"a broken|unpacks to over"):
            list(read_lines(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fine\n" * 5000 + "d\xe9j\xe0\n".encode("latin-1"), r':5001: not UTF-8 text, at "d\\xe9j\\xe0"'),
        ("text\n".encode("utf-16"), "UTF-16"),
        ("text\n".encode("utf-16-le"), "UTF-16"),
        (b"\x28\xb5\x2f\xfd\0", "compressed; unpack"),
        (b"PK\x03\x04\x14", "zip or office"),
    ],
    ids=range(5),
)
def test_what_is_not_utf8_is_named(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_lines(tmp_path / "a.txt"))


def test_joined_files_lose_every_bom(tmp_path):
    (tmp_path / "a.txt").write_bytes("a\n".encode("utf-8-sig") * 2)
    assert list(read_lines(tmp_path / "a.txt")) == ["a\n", "a\n"]


@pytest.mark.parametrize("name", ["x" * 251 + ".txt", "語" * 83 + ".txt", "caf\udce9.txt"], ids=range(3))
def test_any_name_can_be_written(tmp_path, name):
    write_text(tmp_path / name, "text")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "text")]


def test_what_a_killed_writer_left_is_removed_but_not_a_living_one_s_work(tmp_path):
    code = (
        "import pathlib, sys; from asrkit.files import atomic\n"
        "with atomic(pathlib.Path(sys.argv[1])) as partial:\n"
        "    partial.write_text('half'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        python(code, tmp_path / "living", **pipes) as living,
        python(code, tmp_path / "x", **pipes) as killed,
    ):
        assert living.stdout.readline() and killed.stdout.readline()
        killed.kill()
        killed.wait()
        for name, age in {
            ".partial-0123abcd-old": 10**6,
            ".partial-0123abcd-1-0123abcd-elsewhere": 0,
        }.items():
            (tmp_path / name).mkdir()
            os.utime(tmp_path / name, (time.time() - age,) * 2)
        write_text(tmp_path / "new", "")
        living.communicate(b"\n")
    assert {path.name.split("-")[-1] for path in tmp_path.iterdir()} == {"living", "new", "elsewhere"}


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"No space left on device: .*a.txt"), atomic(tmp_path / "a.txt"):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("lines", [1, 100_000])
def test_a_closed_pipe_ends_a_command_quietly(lines):
    code = f"from asrkit.cli import command\nwith command():\n    input(); print('line\\n' * {lines})"
    with python(code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(b"\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
