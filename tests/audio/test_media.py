"""Compressed, joined and unfinished files, videos, and channels."""

import shutil

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.audio import decoders, reading
from asrkit.audio.reading import Span, find_audio, read_audio, read_blocks, read_header, read_spans
from asrkit.audio.resampling import Resampler, convert
from asrkit.errors import UserError


def tone(hertz, rate=16000, seconds=1.0):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)).astype(np.float32)


def pitch(samples):
    return np.abs(np.fft.rfft(samples, 16000)).argmax()


def encode(path, codec, samples, rate=16000, layout="mono", video=False, delay=0, bit_rate=None, **options):
    with av.open(str(path), "w", options=options) as container:
        pictures = container.add_stream("mpeg4", 1, width=16, height=16) if video else None
        track = (
            container.add_stream(codec, rate, layout=layout, bit_rate=bit_rate or 32000) if codec else None
        )
        if pictures:
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            container.mux([*pictures.encode(picture), *pictures.encode()])
        if track:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, delay * rate
            container.mux([*track.encode(frame), *track.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("memo.m4a", "aac", {}),
        ("surround.m4a", "aac", {"layout": "7.1", "bit_rate": 256000}),
        ("raw.aac", "aac", {}),
        ("browser.webm", "libopus", {"live": "1"}),
        ("film.mkv", "flac", {"video": True}),
        ("film.mov", "pcm_s16le", {"video": True}),
        ("film.avi", "libmp3lame", {"video": True}),
        ("flac.oga", "flac", {}),
        ("dictation.wma", "wmav2", {}),
        ("mp3.wav", "libmp3lame", {}),
        ("unmarked.mp3", "libmp3lame", {"write_xing": "0"}),
    ],
)
def test_memos_and_videos_are_read_whole_whatever_their_name(tmp_path, name, codec, options):
    path = encode(tmp_path / name, codec, tone(440, seconds=2), **options).rename(tmp_path / "caf\udce9.wav")
    samples = read_audio(path, 16000)
    assert pitch(samples) == 440
    assert len(samples) / 16000 == pytest.approx(2, abs=0.15)
    assert read_header(path)[1] == pytest.approx(2, abs=0.15)


def test_sound_that_starts_late_keeps_the_times_of_its_video(tmp_path):
    samples = read_audio(encode(tmp_path / "a.mkv", "flac", tone(440), video=True, delay=2), 16000)
    np.testing.assert_allclose(samples, np.concatenate([np.zeros(32000), tone(440)]), atol=1e-4)


def test_a_silent_film_and_a_playlist_are_refused(tmp_path):
    with pytest.raises(UserError, match="holds no sound"):
        read_audio(encode(tmp_path / "a.mp4", None, None, video=True), 16000)
    encode(tmp_path / "a.aac", "aac", tone(440))
    playlists = "ffconcat version 1.0\nfile a.aac\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.aac\n"
    for playlist in playlists:
        (tmp_path / "b.m3u8").write_text(playlist + "#EXT-X-ENDLIST\n")
        with pytest.raises(UserError, match="cannot be decoded"):
            read_audio(tmp_path / "b.m3u8", 16000)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (48000, 2)])
@pytest.mark.parametrize(
    ("name", "codecs"),
    [
        ("a.mp3", [None, None]),
        ("a.ogg", ["VORBIS", "VORBIS"]),
        ("a.ogg", ["OPUS", "OPUS"]),
        ("a.ogg", ["OPUS", "VORBIS"]),
        ("a.flac", [None, None]),
        ("a.wav", [None, None]),
    ],
)
def test_joined_files_are_read_whole(tmp_path, name, codecs, rate, channels):
    path = tmp_path / name
    soundfile.write(path, tone(440), 16000, codecs[0])
    first = path.read_bytes()
    soundfile.write(path, np.stack([tone(660, rate)] * channels, 1), rate, codecs[1])
    path.write_bytes(first + path.read_bytes())
    samples = read_audio(path, 16000)
    assert (len(samples), read_header(path)) == (32000, (16000, 2.0))
    assert [pitch(half) for half in np.split(samples, 2)] == [440, 660]
    np.testing.assert_array_equal(read_audio(path, 16000, 0.75, 0.5), samples[12000:20000])


def test_joined_mp3_files_without_sizes_keep_their_times(tmp_path):
    path = encode(tmp_path / "a.mp3", "libmp3lame", tone(440), write_xing="0")
    single = read_audio(path, 16000)
    path.write_bytes(path.read_bytes() * 3)
    assert len(read_audio(path, 16000)) == 3 * len(single)


@pytest.mark.parametrize("xing", ["0", "1"])
@pytest.mark.parametrize("rate", [8000, 22050, 44100])
@pytest.mark.parametrize(
    ("kept", "ending"), [(None, b""), (3000, b""), (None, b"TAG".ljust(128)), (None, bytes(900))]
)
def test_mp3_gives_the_samples_that_libsndfile_gives(tmp_path, xing, rate, kept, ending):
    path = encode(tmp_path / "a.mp3", "libmp3lame", tone(440, rate), rate, write_xing=xing)
    path.write_bytes(path.read_bytes()[:kept] + ending)
    np.testing.assert_allclose(read_audio(path, rate), soundfile.read(path)[0], atol=1e-4)


@pytest.mark.parametrize("stated", [0, 2000, 2**32 - 1])
def test_a_wav_file_that_was_never_closed(tmp_path, stated):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.concatenate([np.zeros(8000), tone(440)]), 16000)
    whole, content = read_audio(path, 16000), path.read_bytes()
    sizes = [min(size, 2**32 - 1).to_bytes(4, "little") for size in (stated + 36, stated)]
    path.write_bytes(content[:4] + sizes[0] + content[8:40] + sizes[1] + content[44:])
    np.testing.assert_array_equal(read_audio(path, 16000), whole)
    assert read_header(path) == (16000, 1.5)


@pytest.mark.parametrize(
    "ending", [b"LIST\0\x20\0\0" + b"x" * 8192, b"ID3\3" + b"x" * 8192, bytes(8192)], ids="abc"
)
def test_what_follows_the_samples_of_a_wav_file_is_not_sound(tmp_path, ending):
    soundfile.write(path := tmp_path / "a.wav", tone(440), 16000)
    path.write_bytes(path.read_bytes() + ending)
    assert len(read_audio(path, 16000)) == 16000


def test_another_format_that_was_never_closed_is_not_taken_for_silence(tmp_path):
    soundfile.write(path := tmp_path / "a.rf64", np.zeros(0), 16000)
    path.write_bytes(path.read_bytes() + tone(440).tobytes())
    with pytest.raises(UserError, match="never closed"):
        read_audio(path, 16000)


@pytest.fixture(scope="module")
def noises(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noises")
    noise = np.random.default_rng(0).normal(0, 0.1, 48000).astype(np.float32)
    soundfile.write(folder / "a.flac", noise, 16000)
    soundfile.write(folder / "a.ogg", noise, 16000, "OPUS")
    encode(folder / "a.mp3", "libmp3lame", noise, bit_rate=8000)
    encode(folder / "a.m4a", "aac", noise)
    return {path: read_audio(path, 16000) for path in sorted(folder.iterdir())}


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 50000), st.none() | st.integers(0, 30000)), max_size=5))
def test_spans_are_those_of_a_decode_from_the_start(noises, bounds):
    spans = [Span(first / 16000, count and count / 16000) for first, count in bounds]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_SECONDS", 0.7)
        for path, whole in noises.items():
            found = {excerpt.number: excerpt.samples for excerpt in read_spans(path, 16000, spans)}
            for number, (first, count) in enumerate(bounds):
                np.testing.assert_array_equal(found[number], whole[first:][:count])
                np.testing.assert_array_equal(read_audio(path, 16000, *spans[number]), found[number])


def test_a_damaged_file_is_refused_rather_than_read_in_part(tmp_path):
    path = encode(tmp_path / "a.m4a", "aac", tone(440, seconds=8))
    content = bytearray(path.read_bytes())
    content[2000:20000] = b"\xff" * 18000
    path.write_bytes(content)
    with pytest.raises(UserError, match="packets are damaged"):
        read_audio(path, 16000)


def test_jumps_in_the_timestamps_cannot_make_endless_silence(tmp_path):
    path = encode(tmp_path / "a.mkv", "flac", tone(440), video=True, delay=round(2 * decoders.MAX_GAPS))
    assert len(read_audio(path, 16000)) == 16000


def test_channels_that_cancel_are_not_mixed(tmp_path):
    left = np.concatenate([np.zeros(5000, np.float32), tone(440)])
    stereo = np.stack([left, -0.9 * left], 1)
    soundfile.write(tmp_path / "a.wav", stereo, 16000, "FLOAT")
    resample = Resampler(16000, 16000)
    chunks = [resample(chunk) for chunk in np.array_split(stereo, 99)] + [resample(np.zeros(0), last=True)]
    for pieces in (
        list(read_blocks(tmp_path / "a.wav", 16000, 0.1)),
        [convert(stereo, 16000, 16000)],
        chunks,
    ):
        np.testing.assert_array_equal(np.concatenate(pieces), left)


def test_different_speech_is_told_from_one_voice_at_two_microphones(tmp_path):
    rng = np.random.default_rng(0)
    ann, bob = (rng.normal(0, 0.1, 48000) * np.repeat(rng.random(20) > 0.5, 2400) for _ in range(2))
    hiss = rng.normal(0, 0.03, 48000)
    for other, differ in [(bob, True), (0.5 * np.roll(ann, 40), False), (0 * bob, False), (hiss, False)]:
        soundfile.write(tmp_path / "a.wav", np.stack([ann, other], 1), 16000)
        mixed, alone = read_spans(tmp_path / "a.wav", 16000, [Span(), Span(channel=0)])
        assert (mixed.channels_differ, alone.channels_differ) == (differ, False)


def test_a_folder_loses_no_file_in_silence(tmp_path, caplog):
    soundfile.write(tmp_path / "a.w64", tone(440), 16000)
    for name in ("b.MKV", "c.m4b", "d.raw", "no suffix", "e.dat"):
        shutil.copy(tmp_path / "a.w64", tmp_path / name)
    (tmp_path / "notes.txt").write_text("caffeine")
    (tmp_path / "unknown.xyz").write_bytes(bytes(99))
    assert [path.name for path in find_audio(tmp_path)] == [
        "a.w64",
        "b.MKV",
        "c.m4b",
        "d.raw",
        "e.dat",
        "no suffix",
    ]
    assert caplog.messages == [f"Passing over what is not audio: {tmp_path}/unknown.xyz"]


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    with av.open(path := tmp_path / "a.m4a", "w") as container:
        container.metadata["title"] = "cafXX"
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
        frame.sample_rate, stream = 16000, container.add_stream("aac", 16000, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    expected, content = read_audio(path, 16000), path.read_bytes()
    assert b"cafXX" in content
    path.write_bytes(content.replace(b"cafXX", "cafés".encode("latin-1")))
    np.testing.assert_array_equal(read_audio(path, 16000), expected)
