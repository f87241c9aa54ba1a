"""Lists of ids and text without a header, near audio that is named by id, as in LJSpeech."""

import re
from collections import Counter
from itertools import takewhile

from asrkit.data.formats.columns import HOW_TO_NAME
from asrkit.data.formats.paths import Finder
from asrkit.data.formats.records import convert_each, make_utterance
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.text.tables import Row

SAMPLED_ROWS = 200
MAX_COLUMNS = 20
# A line without separators, as Festvox, Sphinx or Kaldi writes it.
LINES = [
    re.compile(r'\(\s*(?P<id>\S+)\s+"(?P<text>.*)"\s*\)'),
    re.compile(r"<s>(?P<text>.*)</s>\s*\((?P<id>[^()\s]+)\)"),
    re.compile(r"(?P<id>\S+)\s*(?P<text>.*)", re.DOTALL),
]
# Where well-known corpora keep the speaker in a recording's path.
SPEAKER = re.compile(
    r"/(\d+)/\d+/\1[-_]\d+[-_][\d_]+\.\w+$"  # LibriSpeech, LibriTTS and MLS
    r"|/BAC009(S\d{4})W\d{4}\.\w+$"  # AISHELL
    r"|/([ps]\d+)_\d{3}(?:_mic\d)?\.\w+$"  # VCTK
    r"|/([a-z]{2,3}_\d{4,5})_\d{8,}\.\w+$"  # OpenSLR's line indexes
)


def read_list(separator: str, rows: list[Row], finder: Finder) -> list[Utterance]:
    path, reading = finder.manifest, finder.reading
    if not rows:
        return []
    if not separator:
        rows = [Row(number, _split_line(cells[0])) for number, cells in rows]
    width = usual_width(rows)
    sample = [row.cells for row in rows if len(row.cells) == width]
    sample = sample[:: len(sample) // SAMPLED_ROWS + 1]
    columns = [[cells[place] for cells in sample] for place in range(min(width, MAX_COLUMNS))]
    for audio in range(min(width, 3)):  # some ids may have no recording, if only a part was unpacked
        if found := finder.find(row.cells[audio] for row in rows if row.cells[audio:]):
            break
    others = [place for place, cells in enumerate(columns) if place != audio and any(cells)]
    text = _text_column({place: columns[place] for place in others})
    first = next((cells for _, cells in rows if len(cells) == width and any(cells[1:])), sample[0])
    is_header = bool(separator) and first[audio] not in found and not re.search(r"[\d./]", first[audio])
    if is_header or not found or text is None:
        cause = "it is not clear which column is the text" if found else "no column names recordings near it"
        raise UserError(
            f"{path}: no known header in {' | '.join(first)!r:.120}{f', and {cause}' * (not is_header)};"
            f" head two columns audio and text, or name them, as in {HOW_TO_NAME} or '{{audio: 1, text: 2}}'"
        )
    rest = [place for place in others if place != text]
    speaker = rest[0] if len(others) == 2 and _are_speakers(columns[rest[0]]) else None
    used = f"audio = column {audio + 1}, text = column {text + 1}"
    used += "" if speaker is None else f", speaker = column {speaker + 1}"
    reading.notes[f"no header; columns used: {used}"].append(path)
    titles = list(takewhile(lambda row: not any(row.cells[1:]) and row.cells[0] not in found, rows))
    reading.warnings["taken for a title"] += [f"{path}:{row.number}" for row in titles]

    def convert(cells: list[str]) -> Utterance:
        if any(cells[width:]) or (len(cells) < width and len(cells) != 1 and len(cells) <= text):
            raise UserError(f"{len(cells)} cells, where most rows have {width}; put quotes around the text")
        cells = cells + [""] * width
        name = "" if speaker is None else cells[speaker]
        return make_utterance(
            cells[audio], cells[text], speaker=name or speaker_of(found.get(cells[audio], ""))
        )

    utterances = convert_each(path, rows[len(titles) :], convert, reading.faults)
    return [u._replace(audio=found.get(u.audio) or f"{finder.folder}/{u.audio}") for u in utterances]


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=0)


def speaker_of(audio: str) -> str:
    return match[match.lastindex or 0] if (match := SPEAKER.search(audio)) else ""


def letters(text: str) -> str:
    """What two spellings of one transcript have in common."""
    return re.sub(r"[\W_]", "", text.casefold())


def _split_line(line: str) -> list[str]:
    match = next(filter(None, (pattern.fullmatch(line) for pattern in LINES)))
    return [match["id"], match["text"].strip()]


def _text_column(columns: dict[int, list[str]]) -> int | None:
    """The only one, or the only one with prose. Of two spellings, the later is as spoken, as in LJSpeech."""
    if len(columns) == 1:
        return next(iter(columns))
    prose = [
        p for p, cells in columns.items() if 2 * sum(" " in c or not c.isascii() for c in cells) > len(cells)
    ]
    prose = prose or [p for p, cells in columns.items() if all(re.search(r"[^\W\d_]", c) for c in cells)]
    if not prose:
        return None
    spellings = zip(*(map(letters, columns[place]) for place in prose), strict=True)
    alike = [len({*row}) == 1 or any(map(str.isdigit, row[0])) for row in spellings]
    return prose[-1] if 2 * sum(alike) > len(alike) else None


def _are_speakers(cells: list[str]) -> bool:
    return 2 * len({*cells}) <= len(cells) and not any(" " in cell for cell in cells)
