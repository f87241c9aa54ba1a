import tracemalloc

import numpy as np
import pytest
import soundfile

from asrkit.audio.reading import find_audio, read_audio, read_blocks
from asrkit.audio.resampling import Resampler, convert
from asrkit.errors import UserError


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("name", "format", "subtype", "tolerance"),
    [
        ("a.wav", "WAV", "PCM_U8", 0.01),
        ("a b é [1].WAV", "WAV", "PCM_16", 1e-4),
        ("a.wav", "WAV", "PCM_24", 1e-6),
        ("a.wav", "WAV", "PCM_32", 1e-6),
        ("a.wav", "WAV", "FLOAT", 1e-6),
        ("a.wav", "WAV", "ULAW", 0.02),
        ("a.flac", "FLAC", "PCM_16", 1e-4),
        ("misnamed.raw", "FLAC", "PCM_16", 1e-4),
        ("a.sph", "NIST", "PCM_16", 1e-4),
        ("a.mp3", "MP3", "MPEG_LAYER_III", 0.05),
        ("a.ogg", "OGG", "VORBIS", 0.05),
        ("a.opus", "OGG", "OPUS", 0.05),
    ],
)
def test_every_format_is_read_at_one_scale_whole_or_in_blocks(tmp_path, name, format, subtype, tolerance):
    soundfile.write(tmp_path / name, tone(16000), 16000, subtype, format=format)
    samples = read_audio(tmp_path / name, 16000)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples[1000:-1000], tone(16000)[1000:-1000], atol=tolerance)
    np.testing.assert_array_equal(np.concatenate(list(read_blocks(tmp_path / name, 16000, 0.07))), samples)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_files_arrays_and_streams_are_resampled_alike(tmp_path, rate):
    soundfile.write(tmp_path / "a.wav", tone(rate), rate)
    samples, integers = (
        read_audio(tmp_path / "a.wav", 16000),
        soundfile.read(tmp_path / "a.wav", dtype="int16")[0],
    )
    np.testing.assert_allclose(samples[500:-500], tone(16000)[500:-500], atol=1e-3)
    np.testing.assert_array_equal(convert(integers, rate, 16000), samples)
    resample = Resampler(rate, 16000)
    chunks = [resample(chunk) for chunk in np.array_split(integers, 37)] + [resample(np.zeros(0), last=True)]
    np.testing.assert_array_equal(np.concatenate(chunks), samples)


def test_stereo_is_mixed_down_unless_a_channel_is_named(tmp_path):
    path, left = tmp_path / "a.wav", tone(8000).astype(np.float32)
    soundfile.write(path, np.stack([left, 0 * left], 1), 8000, "FLOAT")
    np.testing.assert_array_equal(read_audio(path, 8000), left / 2)
    np.testing.assert_array_equal(read_audio(path, 8000, 0.25, 0.5, channel=0), left[2000:6000])
    with pytest.raises(UserError, match="no channel 2"):
        read_audio(path, 8000, channel=2)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [(np.uint8([0, 128]), [-1, 0]), (np.int32([-(2**31), 2**30]), [-1, 0.5]), (np.zeros((0, 2)), [])],
)
def test_arrays_are_scaled_by_their_type(samples, expected):
    assert convert(samples, 8000, 8000).tolist() == expected


@pytest.mark.parametrize(
    "samples", [np.zeros((2, 8000)), np.int64([1, 2]), np.array([np.nan]), np.zeros((9, 1, 1))]
)
def test_ambiguous_arrays_are_refused(samples):
    with pytest.raises(UserError):
        convert(samples, 8000, 8000)


SHORTEN = (
    b"NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 8000\nsample_n_bytes -i 2\nsample_count -i 800\n"
    b"sample_byte_format -s2 01\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a b.m4a", b"\0\0\0\x20ftypM4A " + bytes(500), "ffmpeg -i '.*a b.m4a' "),
        ("a.webm", b"\x1a\x45\xdf\xa3" + bytes(500), "ffmpeg -i"),
        ("a.sph", SHORTEN.ljust(1024) + b"ajkg" + bytes(500), "sph2pipe -f wav .*a.sph "),
        ("a.wav", b"", "empty"),
        ("a.wav", None, "No such file"),
    ],
    ids=["m4a", "webm", "shorten", "empty", "missing"],
)
def test_unreadable_files_are_named_with_a_cure(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}: .*{message}"):
        read_audio(tmp_path / name, 16000)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_a_header_that_overstates_the_length(tmp_path, name):
    path = tmp_path / name
    soundfile.write(path, tone(16000, 4), 16000)
    whole = read_audio(path, 16000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    half = read_audio(path, 16000)
    assert 0.4 < len(half) / len(whole) < 0.51
    np.testing.assert_array_equal(half, whole[: len(half)])


def test_an_hour_is_read_in_bounded_memory(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.flac", "w", 8000, 1) as file:
        for _ in range(60):
            file.write(np.zeros(8000 * 60, np.int16))
    tracemalloc.start()
    count = sum(len(block) for block in read_blocks(tmp_path / "a.flac", 8000, 10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 8000 * 3600
    assert peak < 4e6


def test_find_audio_follows_links_once_and_skips_hidden_files(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.WAV", "sub/a.m4a", "._b.WAV", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_audio(tmp_path) == [tmp_path / "b.WAV", tmp_path / "sub/a.m4a"]


def test_other_projects_sample_files(shared):
    refused = set()
    for path in find_audio(shared / "formats"):
        try:
            assert 0 < np.abs(read_audio(path, 16000)).max() < 1.5
        except UserError:
            refused.add(path.stem.split("-")[-1])
    assert refused == {"36bit", "45bit", "53bit", "64bit"}


@pytest.mark.parametrize("duration", [None, 600])
def test_a_tag_at_the_end_of_a_flac_is_not_audio(tmp_path, duration):
    path = tmp_path / "tagged.flac"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 20000), 16000)
    clean = read_audio(path, 16000)
    path.write_bytes(path.read_bytes() + b"TAG".ljust(128, b"\0"))
    np.testing.assert_array_equal(read_audio(path, 16000, duration=duration), clean)
