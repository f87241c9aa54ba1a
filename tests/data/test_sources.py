import csv
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.data.formats.sources import read_sources
from asrkit.data.utterance import Utterance
from asrkit.files import MAX_LINE_CHARACTERS


def read(folder, name, content=None):
    """The utterances and faults of one source, with paths relative to the folder."""
    if content is not None:
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    faults = []
    utterances = read_sources([folder / name], faults)
    relative = [u._replace(audio=u.audio.removeprefix(f"{folder}/")) for u in utterances]
    return relative, [fault.replace(f"{folder}/", "") for fault in faults]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


EXPECTED = [
    Utterance("0123", "a b.wav", "Ça, oui", "ann", 0.5, 1.25),
    Utterance("no", "x/é.flac", "no", "no"),
]
CSV = 'id,audio,text,speaker,start,duration\n0123,a b.wav,"Ça, oui",ann,0.5,1.25\nno,x/é.flac,no,,,\n'
OURS = [{k: v for k, v in u._asdict().items() if v} for u in EXPECTED]
NEMO = [
    {
        "id": "0123",
        "audio_filepath": "a b.wav",
        "text": "Ça, oui",
        "speaker": "ann",
        "offset": 0.5,
        "duration": 1.25,
    },
    {"text": "no", "audio_filepath": "x/é.flac", "id": "no", "lang": "en"},
]
VARIANTS = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n").replace("x/", "x\\"),
    "mac.csv": CSV.replace("\n", "\r"),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "titled.csv": 'My "text" corpus,,\n\n' + CSV.replace("\n", "\n,,,,,\n\n"),
    "german.csv": "sep=;\nID;File Name;Transcript;Speaker;Start;End\n"
    "0123;a b.wav;Ça, oui;ann;0,5;1,75\nno;x/é.flac;no",
    "spaced.csv": "sentence, wav, id, speaker, start, end\n"
    '"Ça, oui", a b.wav, 0123, ann, .5, 1.75\nno, x/é.flac, no',
    "excel.txt": "id\tpath\ttext\tspeaker\tstart\tend\n"
    '0123\ta b.wav\t"Ça, oui"\tann\t0.5\t1.75\nno\tx/é.flac\tno\t\t\t',
    "ours.jsonl": "\n" + lines(*OURS),
    "array.json": json.dumps(OURS, indent=1),
    "nemo.json": lines(*NEMO),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_of_one_manifest(tmp_path, name):
    assert read(tmp_path, name, VARIANTS[name]) == (EXPECTED, [])


CELLS = st.text("ab é,;|\"'=\\", min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.lists(CELLS, min_size=1, max_size=3), CELLS)),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, rows, separator, quote_all):
    (folder := tmp_path_factory.getbasetemp() / "sheets").mkdir(exist_ok=True)
    rows = [(f"{i}.wav", "\n".join(text), speaker) for i, (text, speaker) in enumerate(rows)]
    with (folder / "m.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(
            file, delimiter=separator, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
        )
        writer.writerows([("audio", "text", "speaker"), *rows])
    utterances, faults = read(folder, "m.csv")
    assert ([u[1:4] for u in utterances], faults) == (rows, [])


KEYS = ["audio", "text", "id", "start", "end", "channel", "supervisions", "recording", "sources", "duration"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text("a/. \0\ud800", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES), max_size=2), st.tuples(VALUES, VALUES))
def test_any_json_gives_utterances_or_faults(tmp_path_factory, records, fields):
    records = [*records, {"audio": "z.wav", "text": "z", "start": fields[0], "speaker": fields[1]}]
    (folder := tmp_path_factory.getbasetemp() / "objects").mkdir(exist_ok=True)
    utterances, faults = read(folder, "m.jsonl", lines(*records))
    assert utterances or faults
    assert all(u.start >= 0 and isinstance(u.speaker, str) and u.id.encode() for u in utterances)


def test_common_voice_with_unbalanced_quotes(tmp_path):
    (tmp_path / "clips").mkdir()
    for number in "123":
        (tmp_path / f"clips/{number}.mp3").touch()
    table = "client_id\tpath\tsentence_id\tsentence\n"
    table += 'c1\t1.mp3\tf\t"He said\nc2\t2.mp3\te\tNo."\nc1\t3.mp3\td\t"A" b\n'
    assert read(tmp_path, "train.tsv", table) == (
        [
            Utterance("1", "clips/1.mp3", '"He said', "c1"),
            Utterance("2", "clips/2.mp3", 'No."', "c2"),
            Utterance("3", "clips/3.mp3", '"A" b', "c1"),
        ],
        [],
    )


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("m.csv", "audio,text\na.wav,é\n".encode("cp1252"), "m.csv:2: not UTF-8"),
        ("m.csv", "audio,text\n".encode("utf-16"), "m.csv: not UTF-8"),
        ("m.csv", "a.wav,hello\n", "m.csv: no known header"),
        ("m.csv", "audio,text\na.wav,hello, world\n", "m.csv:2: more cells"),
        ("m.csv", 'audio,text\na.wav,"one\nb.wav,two"\n', "m.csv:2: a quote here swallows"),
        ("m.csv", 'audio,text\na.wav,"one\nb.wav,two\n', "m.csv:2: unexpected end"),
        ("m.csv", "audio,text,start,end\na.wav,a,2,1\n", "m.csv:2: a.wav does not end after"),
        ("m.csv", "audio,text,start\n\na.wav,a,nan\n", "m.csv:3: 'nan' is not a time"),
        (
            "m.csv",
            "audio,text,start,bis\na.wav,a,1,2\n",
            "m.csv:2: a column for the start but none for the end",
        ),
        (
            "m.csv",
            "audio,text,von,end\na.wav,a,1,2\n",
            "m.csv:2: a column for the end but none for the start",
        ),
        ("m.csv", "audio,text,start,end\na.wav,a,,2\n", "m.csv:2: a start or an end without the other"),
        ("m.csv", 'audio,text,start_ms,end_ms\na.wav,a,0,"1,780"\n', "m.csv:2: '1,780' is not a plain count"),
        ("m.csv", "audio,text,start,end\na.wav,a,0,0:00:01:12\n", "m.csv:2: '0:00:01:12' is not a time"),
        (
            "m.csv",
            "id,audio,text\n1,a.wav,a\n2,a.wav,b\n3,a.wav,c\n",
            "m.csv: 3 rows with different text lack",
        ),
        ("m.csv", "audio,text,split\na.wav,a,test\n", "m.csv: every utterance is marked as dev or test"),
        ("m.csv", "id,audio,text\nx,a.wav,a\nx,b.wav,b\n", "the id x is a duplicate"),
        ("m.jsonl", '{"audio": "a.wav"}\n', "m.jsonl:1: no text"),
        ("m.jsonl", '\n{"audio": "a.wav",\n', "m.jsonl:2: not JSON"),
        ("m.jsonl", '{"a":' * 100_000, "m.jsonl:1: not JSON"),
        ("m.jsonl.gz", gzip.compress(b"a" * (MAX_LINE_CHARACTERS + 1)), "m.jsonl.gz:1: longer than"),
        ("m.jsonl.gz", gzip.compress((b" " * 999 + b"\n") * 40_000), "m.jsonl.gz: unpacks to over"),
        ("m.xlsx", "PK", "m.xlsx: not a manifest"),
        ("m.csv", None, "m.csv: No such file"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else str(value)[:20],
)
def test_a_fault_names_its_place_and_cause(tmp_path, name, content, fault):
    (found,) = read(tmp_path, name, content)[1]
    assert found.startswith(fault)


def test_ids_are_made_unique_across_sources_and_segments(tmp_path):
    for name in ("ann", "anna"):
        (tmp_path / f"{name}.csv").write_text(
            f"audio,text,start\n{name}/1.wav,a,0\n{name}/2.wav,b,0\n{name}/2.wav,c,3"
        )
    ids = [u.id for u in read_sources([tmp_path / "ann.csv", tmp_path / "anna.csv"], [])]
    assert ids == [f"{name}/{end}" for name in ("ann", "anna") for end in ("1", "2-00000000", "2-00003000")]


def test_folder_with_transcripts_or_metadata(tmp_path):
    for name in ("a.1.wav", "b.FLAC", "c.wav"):
        (tmp_path / name).touch()
    (tmp_path / "a.1.txt").write_bytes(b"\xef\xbb\xbfone\r\n\r\ntwo\r\n")
    (tmp_path / "b.lab").write_text("three")
    utterances, faults = read(tmp_path, ".")
    assert [u[:3] for u in utterances] == [("a.1", "a.1.wav", "one two"), ("b", "b.FLAC", "three")]
    assert not faults
    (tmp_path / "metadata.csv").write_text("file_name,transcription\nc.wav,four\n")
    assert read(tmp_path, ".") == ([Utterance("c", "c.wav", "four", "c")], [])


def test_kaldi_folder(tmp_path):
    folder = tmp_path / "data/train"
    folder.mkdir(parents=True)
    (tmp_path / "a b.wav").touch()
    (folder / "wav.scp").write_text("r1 a b.wav\r\n\r\nr2\t/b.wav\r\n")
    (folder / "segments").write_text("u1 r1 0.5 2\nu2 r2 1 -1\nu3 r2 0 1\nu4 r9 0 1\n")
    (folder / "text").write_text("u1 one  two\nu2\nu4 four\nu5 five\nu1 again\n")
    (folder / "utt2spk").write_text("u1 ann\n")
    utterances, faults = read(tmp_path, "data/train")
    assert utterances == [
        Utterance("u1", "a b.wav", "one  two", "ann", 0.5, 1.5),
        Utterance("u2", "/b.wav", "", "u2", 1),
    ]
    assert [fault.split()[0][11:] for fault in faults] == ["text:5:", "segments:3:", "segments:4:", "text:4:"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("flac -c -d -s /a.flac |", ("/a.flac", None)),
        ("/usr/bin/flac -cds '/a b.flac'|", ("/a b.flac", None)),
        ('sox "/a b.mp3" -t wav -r 16k -b 16 -c 1 - |', ("/a b.mp3", None)),
        ("../tools/sph2pipe -f wav -p -c 2 /a.sph |", ("/a.sph", 1)),
        ("sox /a.wav -t wav - speed 0.9 |", None),
        ("sox /a.wav -t wav - trim 1 2 |", None),
        ("sox --vol 2 /a.wav -t wav - |", None),
        ("sox -m /a.wav /b.wav -t wav - |", None),
        ("sox -t raw -r 16k /a.raw -t wav - |", None),
        ("sph2pipe -f wav -t 1:2 /a.sph |", None),
        ("ffmpeg -ss 3 -i /a.m4a -f wav - |", None),
        ("ffmpeg -i /a.m4a -af atempo=1.1 -f wav - |", None),
        ("cat /a.wav /b.wav |", None),
        ("cat /a.wav || touch MARK |", None),
        ("cat /a.wav | cat /b.wav |", None),
        ("cat /a.wav > MARK |", None),
        ("cat '/a.wav |", None),
        ("|", None),
        ("cat /a.wav | touch MARK |", None),
        ("flac -cds --skip=100 /a.flac |", None),
        ("flac -cds /a.flac | sox - -b 16 -t wav -r 16000 - remix 2 |", ("/a.flac", 1)),
        ("sph2pipe -f wav -c 2 /a.sph | sox -t wav - -r 16000 -t wav - remix 1 |", ("/a.sph", 1)),
        ("sox -c 1 -t wavpcm -s /a.wav -r 8000 -t wavpcm - |", ("/a.wav", None)),
        ("sox /a\\ b.wav -r 8000 -c 1 -t wav - downsample|", ("/a b.wav", None)),
        ("sox -V1 /a.ogg --type=wav - rate -v 16k channels 1 2>/dev/null |", ("/a.ogg", None)),
        ("ffmpeg -v 8 -i /a.m4a -f wav -acodec pcm_s16le -|", ("/a.m4a", None)),
        ("ffmpeg -nostdin -i '/a|b.mp4' -vn -af 'pan=mono|c0=c1' -ar 16000 -f wav pipe:1 |", ("/a|b.mp4", 1)),
        ("ffmpeg -i /a.mp3 -map_channel 0.0.1 -f wav - |", ("/a.mp3", 1)),
        ("mpg123 -q -w - /a.mp3 |", ("/a.mp3", None)),
        ("opusdec --rate 16000 --force-wav /a.opus - |", ("/a.opus", None)),
        ("cat /a.wav |", ("/a.wav", None)),
        ("flac -cds /a.flac; touch MARK |", None),
        ('flac -cds "$(touch MARK)" |', None),
        ("touch MARK |", None),
    ],
)
def test_commands_are_understood_or_refused_but_never_run(tmp_path, monkeypatch, command, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("u a\n")
    utterances, faults = read(tmp_path, "wav.scp", f"u {command}\n")
    assert [(u.audio, u.channel) for u in utterances] == ([expected] if expected else [])
    assert ["never run" in fault for fault in faults] == ([] if expected else [True])
    assert not (tmp_path / "MARK").exists()


RECORDING = {"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "/a.wav"}]}
SUPERVISION = {"id": "u", "recording_id": "r", "start": 0.5, "duration": 1.0, "channel": 1, "text": "a"}
CUT = {
    "id": "c",
    "start": 2,
    "duration": 3,
    "channel": 1,
    "supervisions": [SUPERVISION],
    "recording": RECORDING,
}


@pytest.mark.parametrize("name", [".", "x_recordings.jsonl.gz", "x_supervisions.jsonl.gz"])
def test_lhotse_recordings_with_supervisions(tmp_path, name):
    (tmp_path / "x_recordings.jsonl.gz").write_bytes(gzip.compress(lines(RECORDING).encode()))
    (tmp_path / "x_supervisions.jsonl.gz").write_bytes(gzip.compress(lines(SUPERVISION).encode()))
    assert read(tmp_path, name) == ([Utterance("u", "/a.wav", "a", "u", 0.5, 1.0, 1)], [])


@pytest.mark.parametrize(("kind", "channels", "channel"), [("MonoCut", 1, 1), ("MultiCut", [0, 1], None)])
def test_lhotse_cuts_add_their_offsets(tmp_path, kind, channels, channel):
    cuts = lines(CUT | {"type": kind, "channel": channels})
    assert read(tmp_path, "cuts.jsonl", cuts) == ([Utterance("u", "/a.wav", "a", "u", 2.5, 1.0, channel)], [])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"id": "c", "type": "MixedCut", "tracks": []}, "MixedCut"),
        (CUT | {"recording": RECORDING | {"transforms": [{"name": "Speed"}]}}, "transform"),
        (CUT | {"recording": {"sources": [{"type": "url", "channels": [1], "source": "x"}]}}, "not a file"),
        (CUT | {"duration": 1}, "edge of its cut"),
        (CUT | {"recording": None}, "no recording"),
        (SUPERVISION, "half of a Lhotse corpus"),
    ],
)
def test_lhotse_that_would_be_misread_is_refused(tmp_path, record, cause):
    utterances, (fault,) = read(tmp_path, "m.jsonl", lines(record))
    assert not utterances
    assert cause in fault


def test_manifests_written_by_lhotse(shared):
    folder = shared / "formats/lhotse"
    utterances, faults = read(folder, "ami/cuts.json")
    assert [(u.text, u.start) for u in utterances] == [
        ("I'M ABIGAIL CLAFLIN", 1.46),
        ("YOU CAN CALL ME ABBIE", 3.36),
    ]
    assert not faults
    for name in ("mini_librispeech", "mini_librispeech/lhotse"):
        assert ["never run" in fault for fault in read(folder, name)[1]] == [True] * 38
