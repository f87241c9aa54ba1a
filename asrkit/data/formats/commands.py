"""Which file and channel a command in wav.scp would decode. The command itself is never run."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from asrkit.audio.sound import open_sound
from asrkit.errors import UserError

MAX_COMMAND_CHARACTERS = 4096
# A stage of a pipeline: plain or quoted words in which a shell would expand and run nothing.
STAGE = re.compile(r"""(?:[^'"$`;|&<>()*?\\]|'[^']*'|"[^"$`\\]*"|\\[ ()'&])++""")
QUIETENING = re.compile(r" 2> */dev/null")


def _any(*options: str) -> str:
    return rf"(?: (?:{'|'.join(options)}))*"


_FILE = r" (?P<file>-|pipe:0?|[^-\s]\S*)"
_RATE, _OUT = r"\d+(?:\.\d+)?k?", r" (?:-|pipe:1?|/dev/stdout)"
_FLAC = _any("-[cdsfF]+", "--(?:stdout|decode|(?:totally-)?silent|force|decode-through-errors)", "-o -")
_SOX = (
    r"-[qDRSGsu1-4]|-V\d?|--(?:no-dither|ignore-length|no-show-progress)",
    r"(?:-[be] ?|--(?:bits|encoding)[ =])\w[\w-]*",
    "(?:-t ?|--type[ =])(?:wav|wavpcm|flac|mp3|ogg|vorbis|opus|sph|nist|aiff?|au)",
)
_SOX_RATE, _SOX_CHANNELS = "(?:-r ?|--rate[ =])", "(?:-c ?|--channels[ =])"
_FFMPEG = r"-(?:(?:v|loglevel|threads) \S+|y|nostdin|nostats|hide_banner|vn|bitexact|f (?:wav|mp3|flac|ogg))"
_SPH2PIPE = "-f ?(?:wav|rif)|-[pua]"
PROGRAMS = {
    "cat": _FILE,
    "wav-copy": _FILE + _OUT,
    "flac": _FLAC + _FILE + _FLAC,
    "sph2pipe": _any(_SPH2PIPE, "-c ?(?P<side>[12])") + _FILE + _any(_SPH2PIPE),
    "mpg123": _any("-[qm]", "--(?:quiet|mono)", f"(?:-r|--rate) {_RATE}", "(?:-w|--wav) -") + _FILE,
    "lame": _any("--(?:decode|quiet|silent|mp3input)") + _FILE + _OUT,
    "oggdec": _any("-Q|--quiet|-o -") + _FILE + _any("-o -"),
    "opusdec": _any("--(?:quiet|force-wav|no-dither)", f"--rate {_RATE}") + _FILE + _OUT,
    "sox": _any(*_SOX, f"{_SOX_RATE}(?P<rate>{_RATE})", rf"{_SOX_CHANNELS}(?P<channels>\d\d?)")
    + _FILE
    + _any(*_SOX, _SOX_RATE + _RATE, f"{_SOX_CHANNELS}[12]")
    + _OUT
    + _any(
        rf"rate(?: -[qlmhvsMILab])*(?: {_RATE})?|downsample(?: \d)?|dither(?: -[sSa])?|channels 1",
        r"remix (?:(?P<side>[1-9]\d?)|-|(?P<pair>1[,-]2))",
    ),
    "ffmpeg": _any(_FFMPEG)
    + f" -i{_FILE}"
    + _any(
        _FFMPEG,
        rf"-(?:ar|ab|b:a) {_RATE}|-ac [12]|-(?:acodec|c:a|codec:a) pcm_\w+|-sample_fmt \w+|-map_metadata -1",
        r"(?:-map_channel 0\.0\.|-(?:af|filter:a) pan=(?:mono|1c)\|c0=c)(?P<channel>\d\d?)",
    )
    + _OUT,
}
PROGRAMS["avconv"] = PROGRAMS["ffmpeg"]


class Decoding(NamedTuple):
    file: str
    channel: int | None = None
    claims: tuple[float | None, int | None] = (None, None)  # of the file's rate and number of channels


def parse_command(command: str) -> Decoding:
    """Understand a pipeline that only decodes, resamples or picks a channel, and refuse any other."""
    plain = QUIETENING.sub("", command.strip()) if len(command) < MAX_COMMAND_CHARACTERS else ""
    stages = STAGE.findall(plain)
    matches = [_match(stage) for stage in stages] if "|".join(stages) == plain else []
    found = [{name: value for name, value in m.groupdict().items() if value} for m in matches if m]
    from_pipe = [each["file"] in ("-", "pipe:", "pipe:0", "/dev/stdin") for each in found]
    channels = [channel for each in found if (channel := _channel(each)) is not None]
    is_one_file = from_pipe == [False] + [True] * (len(matches) - 1) and all(matches)
    if not is_one_file or any("rate" in each for each in found[1:]) or any(channels[1:]):
        raise UserError(
            f"`{command.strip()[:200]}` does more than decode a file, resample it or pick a channel;"
            " commands are never run, so save its output as a file and name that"
        )
    first, mixes_two = found[0], any("pair" in each for each in found)
    rate = float(first["rate"].replace("k", "e3")) if "rate" in first else None
    count = int(first.get("channels", 2 * mixes_two)) or None
    return Decoding(first["file"].replace("\0", " "), next(iter(channels), None), (rate, count))


def check_claims(decoding: Decoding) -> None:
    """Before its input, sox's -r and -c overrule the file's header, which changes the speed."""
    rate, channels = decoding.claims
    if (rate or channels) and Path(decoding.file).is_file():
        with open_sound(decoding.file) as sound:
            if (rate or sound.rate, channels or sound.channels) != (sound.rate, sound.channels):
                raise UserError(
                    f"has {sound.channels} channel(s) at {sound.rate} Hz, but its command takes it to have"
                    " others; commands are never run, so save its output as a file and name that"
                )


def _channel(options: dict[str, str]) -> int | None:
    """Counted from 0, as FFmpeg does; sox and sph2pipe count from 1."""
    if "side" in options:
        return int(options["side"]) - 1
    return int(options["channel"]) if "channel" in options else None


def _match(stage: str) -> re.Match[str] | None:
    program, *words = shlex.split(stage) or [""]
    pattern = PROGRAMS.get(program.rpartition("/")[2])
    return (
        re.fullmatch(pattern, "".join(" " + word.replace(" ", "\0") for word in words)) if pattern else None
    )
