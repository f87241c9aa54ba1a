"""Other toolkits' tables, well-known corpora's layouts, paths as people write them, and annotation files."""

import json
import unicodedata
from itertools import chain

import numpy as np
import pympi
import pysubs2
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid

from asrkit.config import DataConfig
from asrkit.data.formats.records import Reading
from asrkit.data.formats.sources import read_sources


def write(folder, files):
    """A number stands for a recording of so many seconds."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            soundfile.write(path, np.zeros(8000 * content, np.int16), 8000, format="WAV")


def read(folder, name=".", role="train", **settings):
    """(audio, text, speaker) of each utterance, with its times if it has any; and the reading."""
    reading, rows = Reading(DataConfig(**settings), role), []
    for u in read_sources([folder / name], reading.faults, reading):
        times = (round(u.start, 3), round(u.start + u.duration, 3)) if u.duration else ()
        rows.append(
            (u.audio.removeprefix(f"{folder}/"), u.text, "" if u.speaker == u.id else u.speaker, *times)
        )
    return rows, reading


def clean(folder, name=".", role="train", **settings):
    rows, reading = read(folder, name, role, **settings)
    assert not reading.faults
    return rows


def fault(folder, name=".", **settings):
    (found,) = read(folder, name, **settings)[1].faults
    return found


WHOLE, SPAN = ("a1.wav", "one two", "ann"), ("a1.wav", "one two", "ann", 0.5, 61.25)
ELAN = "Begin Time - hh:mm:ss.ms\tBegin Time - msec\tEnd Time - hh:mm:ss.ms\tEnd Time - msec\tDuration - msec"
ELAN_TIMES = "00:00:00.500\t500\t00:01:01.250\t61250\t60750"
TABLES = {
    "deepspeech": ("wav_filename,wav_filesize,transcript,spk\na1.wav,9,one two,ann", WHOLE),
    "coqui": ("audio_file|text|speaker_name\na1|one two|ann", WHOLE),
    "speechbrain": ("ID,duration,wav,spk_id,wrd\nu,1.5,$data_root/a1.wav,ann,one two", WHOLE),
    "samples": ("ID,duration,wav,start,stop,spk_id,words\nu,60.75,a1.wav,4000,490000,ann,one two", SPAN),
    "spontaneous": (
        "client_id\taudio_file\tduration_ms\tprompt\ttranscription\tsplit\n"
        "ann\ta1.wav\t900\tWhy?\tone two\ttrain\nbob\tb.wav\t900\tWhy?\t\t",
        WHOLE,
    ),
    "ids": ("utt_id,text,speaker\na1,one two,ann", WHOLE),
    "joined": ("audio,text,speaker\naudio,text,speaker\na1.wav,one two,ann", WHOLE),
    "camel": ("audioPath,text,speakerId,startMs,durationMs\na1.wav,one two,ann,500,60750", SPAN),
    "onset": ("file,text,speaker,onset,offset\na1.wav,one two,ann,0.5,61.25", SPAN),
    "clock": ("file;text;speaker;From;To\na1.wav;one two;ann;0:00,5;00:01:01,250", SPAN),
    "no audio": ("Start (s),End (s),Speaker,Text\n0.5,61.25,ann,one two", SPAN),
    "praat": ("line\ttmin\ttier\ttext\ttmax\n1\t0.5\tann\tone two\t61.25\n2\t0.5\tgloss\tun\t61.25", SPAN),
    "elan": (
        f'"#file:///x/a1.wav -- offset: 0"\n\n{ELAN}\ttx@ann\tft@ann\n{ELAN_TIMES}\tone two\tun deux',
        SPAN,
    ),
    "elan files": (f"{ELAN}\tann\tFile\tFile Path\n{ELAN_TIMES}\tone two\ta1.eaf\t/x/a1.eaf", SPAN),
    "elan rows": (f"tx\tann\t{ELAN_TIMES}\tone two\nnotes\t\t{ELAN_TIMES}\t12", SPAN),
    "titled labels": ("My labels\t\t\n5E-01\t61.25\tone two", ("a1.wav", "one two", "", 0.5, 61.25)),
    "titled list": ("My list\t\n\na1\tone two", ("a1.wav", "one two", "")),
    "elan ms": ("ann\t500\t61250\tone two", SPAN),
    "audacity": (
        "0,500000\t61,250000\tone two\n\\\t100.0\t900.0\n70.0\t70.0\t",
        ("a1.wav", "one two", "", 0.5, 61.25),
    ),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("windows", [False, True])
def test_tables_of_other_programs(tmp_path, kind, windows):
    table, expected = TABLES[kind]
    write(tmp_path, {"a1.wav": 1, "a1.txt": "\ufeff" + table.replace("\n", "\r\n") if windows else table})
    assert clean(tmp_path, "a1.txt") == [expected]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"u": {"wav": "{data_root}/a1.wav", "length": 0.3, "words": "one two", "spk_id": "ann"}}, WHOLE),
        (
            {"u": {"wav": {"file": "a1.wav", "start": 4000, "stop": 490000}, "wrd": "one two", "spk": "ann"}},
            SPAN,
        ),
        ({"data": [{"audio": {"path": "a1.wav"}, "sentence": "one two", "speaker": "ann"}]}, WHOLE),
    ],
)
def test_json_documents(tmp_path, document, expected, indent):
    write(tmp_path, {"a1.wav": 1, "m.json": json.dumps(document, indent=indent)})
    assert clean(tmp_path, "m.json") == [expected]


def test_columns_that_the_user_names(tmp_path):
    row = "a1.wav,un deux,one two,500,61250,ann"
    write(tmp_path, {"a1.wav": 1, "m.csv": f"Datei,text,Wörter,Von,Bis (ms),Wer\n{row}", "bare.csv": row})
    assert "'Datei | text | Wörter" in fault(tmp_path, "m.csv") and "data.columns=" in fault(
        tmp_path, "bare.csv"
    )
    names = {"audio": "datei", "text": "Wörter", "start_ms": "Von", "end": "Bis (ms)", "speaker": "Wer"}
    assert clean(tmp_path, "m.csv", columns=names) == [SPAN]
    assert clean(tmp_path, "m.csv", columns=names | {"start_ms": None, "end": None}) == [WHOLE]
    numbers = {"audio": 1, "text": 3, "start_ms": 4, "end_ms": 5, "speaker": 6}
    assert clean(tmp_path, "bare.csv", columns=numbers) == [SPAN]


NFD = unicodedata.normalize("NFD", "corpus/été/café.wav")


@pytest.mark.parametrize(
    "name",
    [
        "été/café.wav",
        "ÉTÉ\\Café.WAV",
        "~/corpus/été/café.wav",
        "corpus/été/café.wav",
        "Q:\\Users\\ann\\corpus\\été\\café.wav",
        "/moved/from/été/café.wav",
        "file:///Q:/%C3%A9t%C3%A9/caf%C3%A9.wav",
    ],
)
def test_paths_as_people_write_them(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, {NFD: 1, "corpus/m.csv": f"audio,text\n{name},one"})
    assert clean(tmp_path, "corpus/m.csv") == [(NFD, "one", "")]


def test_paths_from_the_working_folder_never_replace_those_beside_the_manifest(tmp_path, monkeypatch):
    write(tmp_path, {"here/a.wav": 1, "here/b.wav": 1, "data/a.wav": 1})
    write(tmp_path, {f"data/{name}.csv": f"audio,text\n{name}.wav,one" for name in "ab"})
    monkeypatch.chdir(tmp_path / "here")
    assert [clean(tmp_path, f"data/{name}.csv")[0][0] for name in "ab"] == ["data/a.wav", "here/b.wav"]


def test_bare_names_are_taken_from_a_folder_below_only_if_all_are_there(tmp_path):
    write(tmp_path, {"x/a.wav": 1, "m.csv": "audio,text\na.wav,one\nb.wav,two"})
    assert [row[0] for row in clean(tmp_path, "m.csv")] == ["a.wav", "b.wav"]
    write(tmp_path, {"x/b.wav": 1})
    assert [row[0] for row in clean(tmp_path, "m.csv")] == ["x/a.wav", "x/b.wav"]


def test_sox_may_state_the_rate_of_its_input_but_not_change_it(tmp_path):
    commands = "a sox -r 8k -c 1 a.wav -t wav - |\nb sox -r 16000 a.wav -t wav - |"
    write(tmp_path, {"a.wav": 1, "wav.scp": commands, "text": "a one\nb one"})
    assert "wav.scp:2: " in fault(tmp_path) and read(tmp_path)[0] == [("a.wav", "one", "")]


LAYOUTS = {  # the recording, its speaker, and the text files
    "librispeech": ("7/42/7-42-0000.flac", "7", {"7/42/7-42.trans.txt": "7-42-0000 one, two\n"}),
    "libritts": ("7/42/7_42_01_02.wav", "7", {"7/42/7_42.trans.tsv": "7_42_01_02\t1, 2\tone, two"}),
    "mls": ("audio/7/42/7_42_000.opus", "7", {"transcripts.txt": "7_42_000\tone, two", "segments.txt": "x"}),
    "ljspeech": ("wavs/LJ1-1.wav", "", {"metadata.csv": 'LJ1-1|"1, 2|one, two\n'}),
    "openslr": (
        "wavs/guf_01234_00123456789.wav",
        "guf_01234",
        {"line_index.tsv": "guf_01234_00123456789\t\tone, two"},
    ),
    "openslr83": ("x_1.wav", "", {"line_index.csv": 'EN01, x_1, "one, two"'}),
    "timit": (
        "DR1/FCJF0/SA1.WAV",
        "FCJF0",
        {"DR1/FCJF0/SA1.TXT": "0 8000 one, two\n", "DR1/FCJF0/SA1.WRD": "0 9 a"},
    ),
    "aishell": (
        "wav/train/S0002/BAC009S0002W0122.wav",
        "S0002",
        {"transcript/aishell_transcript_v0.8.txt": "BAC009S0002W0122 one, two\nBAC009S0003W0001 x"},
    ),
    "vctk": ("wav48/p225/p225_001.wav", "p225", {"txt/p225/p225_001.txt": "one, two\n"}),
    "vctk92": (
        "wav48_trimmed/p225/p225_001_mic1.flac",
        "p225",
        {"txt/p225/p225_001.txt": "one, two", "wav48_trimmed/p225/p225_001_mic2.flac": 1},
    ),
    "festvox": ("wav/a01.wav", "", {"etc/txt.done.data": '( a01 "one, two" )'}),
    "voxforge": ("ann-1/wav/a01.wav", "", {"ann-1/etc/PROMPTS": "ann-1/mfc/a01 one, two"}),
    "own id": ("a_1.wav", "", {"a_1.txt": "a_1 one, two"}),
    "two copies": ("a.wav", "", {"a.txt": "one, two", "a.mp4": 1, "a.wav.txt": "a machine's guess"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_well_known_corpora(tmp_path, layout):
    audio, speaker, files = LAYOUTS[layout]
    write(tmp_path, files | {audio: 1})
    assert clean(tmp_path) == [(audio, "one, two", speaker)]
    if layout in ("aishell", "vctk"):
        assert clean(tmp_path, audio.rsplit("/", 2)[0]) == [(audio, "one, two", speaker)]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.lists(st.lists(st.text("aé語'.,;", min_size=1), min_size=1).map(" ".join), min_size=1, max_size=5),
    st.sampled_from(["\t", "|", " "]),
)
def test_any_list_of_ids_and_text_is_read_back(tmp_path_factory, texts, separator):
    folder = tmp_path_factory.mktemp("list")
    texts = [
        f"a{text}" for text in texts
    ]  # a comma or semicolon straight after the id would be the separator
    lines = "".join(f"u{i}{separator}{text}\n" for i, text in enumerate(texts))
    write(folder, {f"wavs/u{i}.wav": "" for i in range(len(texts))} | {"list.txt": lines})
    assert clean(folder, "list.txt") == [(f"wavs/u{i}.wav", text, "") for i, text in enumerate(texts)]


def test_a_list_with_speakers_or_with_a_translation(tmp_path):
    write(
        tmp_path,
        {"data/1a.flac": 1, "data/2b.flac": 1, "utt_spk_text.tsv": "1a\tf3\tone two\n2b\tf3\tone six"},
    )
    assert clean(tmp_path) == [("data/1a.flac", "one two", "f3"), ("data/2b.flac", "one six", "f3")]
    write(tmp_path, {"utt_spk_text.tsv": "1a\tone two\tun deux"})
    assert "not clear which column is the text" in fault(tmp_path)


def test_what_a_folder_leaves_out_is_named(tmp_path):
    write(tmp_path, {"a/1.wav": 1, "a/1.txt": "one", "a/2.wav": 1, "b/2.txt": "two", "b/3.wav": 1})
    write(tmp_path, {"b/transcripts.txt": "3 three\n4 four"})
    rows, reading = read(tmp_path)
    assert rows == [("a/1.wav", "one", ""), ("b/3.wav", "three", "")]
    assert sorted(chain(*reading.warnings.values())) == [f"{tmp_path}/a/2.wav", f"{tmp_path}/b/2.txt", "4"]


def test_folders_of_a_split_give_each_set_its_own(tmp_path):
    for part in ("train", "test"):
        write(
            tmp_path, {f"{part}/a.wav": 1, f"{part}/metadata.csv": f"file_name,transcription\na.wav,{part}"}
        )
    for role in ("train", "test"):
        assert clean(tmp_path, role=role) == [(f"{role}/a.wav", role, "")]


def test_transcripts_with_a_suffix_of_their_own(tmp_path):
    write(tmp_path, {"a.wav": 1, "a.fr": "un", "a.mb.cleaned": "one", "a.mb.cleaned.split": "o n e"})
    assert "data.transcript_suffix to one of .fr, .mb.cleaned," in fault(tmp_path)
    for suffix in (".mb.cleaned", "mb.cleaned", "*.MB.cleaned"):
        assert clean(tmp_path, transcript_suffix=suffix) == [("a.wav", "one", "")]


def test_numbers_are_dropped_only_if_they_are_timit_s(tmp_path):
    write(tmp_path, {"a.wav": 1, "a.txt": "0 90210 is it"})
    assert clean(tmp_path) == [("a.wav", "0 90210 is it", "")]
    for labels in ("0 5000000 one\n5000000 9000000 two", "0.1 0.4 one\n0.6 1 two", "0.10 0.95 one two"):
        write(tmp_path, {"a.txt": labels})
        assert "times in an unknown unit" in fault(tmp_path)


def write_eaf(path, tiers, **link):
    eaf = pympi.Eaf()
    if link:
        eaf.add_linked_file(**link, mimetype="audio/x-wav")
    for name, segments in tiers.items():
        eaf.add_tier(name)
        for start, end, text in segments:
            eaf.add_annotation(name, round(1000 * start), round(1000 * end), text)
    eaf.to_file(path)
    return eaf


def write_textgrid(path, tiers, form="long_textgrid", encoding="utf-8"):
    grid = textgrid.Textgrid()
    for name, segments in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, segments, 0, 10_000))
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_bytes(path.read_text("utf-8").strip().replace("\n", "\r\n").encode(encoding))


def write_subtitles(path, tiers):
    subtitles = pysubs2.SSAFile()
    subtitles.extend(pysubs2.SSAEvent(round(1000 * a), round(1000 * b), text=t) for a, b, t in tiers["text"])
    subtitles.save(path)


def write_lines(form):
    return lambda path, tiers: path.write_text("".join(form.format(*each) for each in tiers["text"]), "utf-8")


WRITERS = {
    "a.eaf": write_eaf,
    "a.TextGrid": write_textgrid,
    "a.textgrid": lambda path, tiers: write_textgrid(path, tiers, "short_textgrid", "utf-16"),
    "a.srt": write_subtitles,
    "a.en.vtt": write_subtitles,
    "a.stm": write_lines(";; x\na 1 ann {} {} <o,f0,male> {}\n"),
    "a.txt": write_lines("{:f}\t{:f}\t{}\n"),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.text('aé語&",7', min_size=1, max_size=9)), min_size=1, max_size=4
    )
)
def test_annotations_are_read_back(tmp_path_factory, name, pieces):
    folder, segments, end = tmp_path_factory.mktemp("annotated"), [], 0
    for pause, word in pieces:
        segments.append(((end + pause) / 1000, (end := end + pause + 1500) / 1000, f"so {word}"))
    write(folder, {"a.wav": 1})
    WRITERS[name](folder / name, {"text": segments})
    expected = [("a.wav", text, "ann" * (name == "a.stm"), start, end) for start, end, text in segments]
    assert clean(folder) == clean(folder, name) == expected


SAID, REPLY = [(0, 2, "one two")], [(1.8, 4, "three four")]
TRANSLATED, WORDS = [(0, 2, "un deux")], [(0, 0.4, "one"), (0.4, 0.5, "sp"), (0.5, 1, "two")]


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ({"utterances": SAID, "words": WORDS, "mine": TRANSLATED}, [("one two", "")]),
        ({"Phrase": SAID, "Free translation": TRANSLATED, "gloss": WORDS, "empty": []}, [("one two", "")]),
        ({"Ann": SAID, "Bob": REPLY, "notes": SAID}, [("one two", "Ann"), ("three four", "Bob")]),
        (
            {"tx@Ann": SAID, "ft@Ann": TRANSLATED, "tx@Bob": [(0.5, 2, "oh no")]},
            [("one two", "Ann"), ("oh no", "Bob")],
        ),
        ({"Ann - words": WORDS, "Ann - phones": WORDS}, [("one two", "Ann")]),
        ({"sentence": SAID, "words": WORDS}, [("one two", "")]),
        ({"Abui": SAID, "French": TRANSLATED}, None),
        ({"Abui - text": SAID, "French - text": TRANSLATED}, None),
        ({"words": WORDS, "French": TRANSLATED}, None),
        ({"Translation": TRANSLATED, "Phrase": []}, None),
    ],
)
def test_a_translation_is_never_trained_on_by_accident(tmp_path, suffix, tiers, expected):
    write(tmp_path, {"a.wav": 1})
    WRITERS[f"a{suffix}"](tmp_path / f"a{suffix}", tiers)
    if expected:
        assert [row[1:3] for row in clean(tmp_path)] == expected
    else:
        assert "data.tiers=" in fault(tmp_path) and ": un deux" in fault(tmp_path)
        first = next(iter(tiers))
        assert clean(tmp_path, tiers=first) == clean(tmp_path, tiers=[first[:2].lower() + "*"]) != []


def test_elan_s_links_offsets_and_dependent_tiers(tmp_path):
    write(tmp_path, {"media/b c.wav": 1})
    link = {"file_path": "file:///elsewhere/b%20c.wav", "relpath": "../media/b%20c.wav", "time_origin": "250"}
    (path := tmp_path / "elan/a.eaf").parent.mkdir()
    eaf = write_eaf(tmp_path / "draft.xml", {"ref": [(1, 3, "story.001")]}, **link)
    eaf.add_linguistic_type("linked", "Symbolic_Association", timealignable=False)
    for name, parent, text in [("tx", "ref", "one two"), ("ft", "ref", "un deux")]:
        eaf.add_tier(name, "linked", parent, part="Ann")
        eaf.add_ref_annotation(name, parent, 2000, text)
    eaf.to_file(path)
    assert (
        clean(tmp_path)
        == clean(tmp_path, "elan/a.eaf")
        == [("elan/../media/b c.wav", "one two", "Ann", 1.25, 3.25)]
    )


@pytest.mark.parametrize(
    ("seconds", "tier", "text"), [(3, "words", "plain"), (3, "utterances", "one two"), (70, "x", "one two")]
)
def test_times_or_plain_text_beside_one_recording(tmp_path, seconds, tier, text):
    write(tmp_path, {"a.wav": seconds, "a.txt": "plain"})
    write_textgrid(tmp_path / "a.TextGrid", {tier: SAID})
    assert clean(tmp_path)[0][1] == text


def test_two_annotations_that_differ_are_an_error(tmp_path):
    write(tmp_path, {"a.wav": 1})
    write_textgrid(tmp_path / "a.TextGrid", {"utterances": SAID})
    write_eaf(tmp_path / "a.eaf", {"utterances": REPLY})
    assert "data.transcript_suffix" in fault(tmp_path)
    assert clean(tmp_path, transcript_suffix=".eaf")[0][1] == "three four"


@pytest.mark.parametrize(
    ("cues", "speakers"),
    [
        (
            "NOTE a\nb\n\nintro\n{0}\n<v.loud Ann>one\n<i>two</i>\n\nlast\n{1} align:start\nthree &amp; four",
            ["Ann", ""],
        ),
        ("1\n{0}\nAnn Lee: one two\n\n2\n{1}\nAnn Lee: three & four", ["Ann Lee"] * 2),
        (
            "{0}\n \none<00:00:00.500><c> two</c>\n\n00:02.000 --> 00:02.010\none two\n \n\n"
            "{1}\none two\nthree & four",
            [""] * 2,
        ),
    ],
    ids=["marked up", "a meeting", "rolling"],
)
def test_only_what_is_said_is_taken_from_webvtt(tmp_path, cues, speakers):
    write(
        tmp_path,
        {
            "a.mp4": 1,
            "a.vtt": "WEBVTT\n\n" + cues.format("00:00.000 --> 00:02.000", "00:02.010 --> 00:04.000"),
        },
    )
    assert [row[1:3] for row in clean(tmp_path)] == [*zip(["one two", "three & four"], speakers, strict=True)]


def test_stm_with_two_recordings_sides_and_marks(tmp_path):
    lines = [
        "call B bob 0 2 { one / won } two(2)",
        "call A gap 2 3 <o,,unknown> ignore_time_segment_in_scoring",
        "talk 1 ann 1 1 oh",
        "talk 1 ann 1 3 three four",
    ]
    write(tmp_path, {"stm/all.stm": "\n".join(lines), "sph/talk.sph": 1})
    soundfile.write(tmp_path / "sph/call.wav", np.zeros((80, 2)), 8000)
    found = [(u.text, u.speaker, u.channel) for u in read_sources([tmp_path], [])]
    assert found == [("one two", "bob", 1), ("three four", "ann", None)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.eaf", "<ANNOTATION_DOCUMENT>\n<", "not as ELAN writes it"),
        ("a.TextGrid", "words", "not as Praat writes it"),
        ("a.srt", "1\n00:00:01 --> 00:00:02\none", "a.srt:2: these are not a start and an end"),
        ("a.stm", "a 1 ann 0", "a.stm:1: not STM"),
        ("b.srt", "1\n00:00:01,0 --> 00:00:02,0\none", "its recording is not beside it"),
    ],
)
def test_a_broken_annotation_file_is_named_with_a_cure(tmp_path, name, content, message):
    write(tmp_path, {"a.wav": 1, name: content})
    assert message in fault(tmp_path, name)
