"""Finding each reference's hypothesis: by id, by the recording's name, by time or by position."""

import logging
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, product

from asrkit.errors import UserError
from asrkit.scoring.formats import FILE_SUFFIX, Line, Transcripts

log = logging.getLogger(__name__)

IGNORED = "ignore_time_segment_in_scoring"
MAX_FOLDERS = 8  # of a path, that can help to tell recordings apart

Pair = tuple[Line, Line | None]  # a reference with an id, and its hypothesis if there is one


def pair_by_position(references: Transcripts, hypotheses: Transcripts) -> list[Pair]:
    said, heard = list(references.lines), list(hypotheses.lines)
    for longer, shorter in (said, heard), (heard, said):
        while len(longer) > len(shorter) and longer[-1].slots == [[""]]:
            longer.pop()
    if len(said) != len(heard):
        raise UserError(
            f"{references.path} has {len(said):,} lines and {hypotheses.path} has {len(heard):,}; "
            "to pair them by position, give each utterance one line in both, even if it is empty"
        )
    return [
        (line._replace(id=line.id or line.audio or str(number)), other)
        for number, (line, other) in enumerate(zip(said, heard, strict=True), 1)
    ]


def pair_by_name(references: Transcripts, hypotheses: Transcripts) -> list[Pair]:
    if any(line.end is not None for line in references.lines) and any(h.words for h in hypotheses.lines):
        return _pair_by_time(references, hypotheses)
    said, heard = _named(references), _named(hypotheses)
    for ours, theirs in product(said, heard):
        if (matches := _match(ours, theirs)) is not None:
            return [(line, theirs[matches[name]] if name in matches else None) for name, line in ours.items()]
    raise _unknown(references, hypotheses, said[0], heard[0])


def _named(transcripts: Transcripts) -> list[dict[str, Line]]:
    """The lines by their ids; and by their recordings, with those of one recording joined."""
    lines, ways = [line for line in transcripts.lines if not _is_ignored(line)], []
    if all(line.id for line in lines):
        by_id: dict[str, Line] = {}
        for line in lines:
            if by_id.setdefault(line.id, line) is not line and line.end is None:
                raise UserError(f"{line.where}: the id {line.id[:80]!r} comes twice; give each line its own")
        ways += [by_id] * (len(by_id) == len(lines))
    if all(line.audio for line in lines):
        recordings: dict[str, list[Line]] = {}
        for line in lines:
            recordings.setdefault(line.audio, []).append(line)
        ways.append({name: _join(name, parts) for name, parts in recordings.items()})
    if not ways:
        where = next(line.where for line in lines if not line.id)
        raise UserError(
            f"{where}: no id or recording is named; add one, or pair the lines with --by-position"
        )
    return ways


def _join(name: str, lines: list[Line]) -> Line:
    starts = [(line.channel, line.start) for line in lines if not line.words and line.end is None]
    if len(set(starts)) < len(starts) and not lines[0].id and not any(line.words for line in lines):
        raise UserError(f"{lines[1].where}: {name[:80]!r} comes twice; give each line an id, or a start")
    lines = sorted(lines, key=lambda line: (line.channel, line.start))
    return lines[0]._replace(id=name, slots=[slot for line in lines for slot in line.slots])


def _match(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str] | None:
    """Their name for each of ours, if each of theirs is one of ours, or else a path to the same recording."""
    ours, theirs = list(ours), list(theirs)
    if set(theirs) <= set(ours):
        return {name: name for name in theirs}
    paths = [[_parts(name) for name in names] for names in (ours, theirs)]
    for depth in range(min(max(map(len, paths[0] + paths[1])), MAX_FOLDERS), 0, -1):
        left, right = ({parts[-depth:]: index for index, parts in enumerate(side)} for side in paths)
        if (len(left), len(right)) == (len(ours), len(theirs)) and right.keys() <= left.keys():
            matches = {ours[left[key]]: theirs[index] for key, index in right.items()}
            log.info("Pairing by the recordings' names, as %r with %r", *next(iter(matches.items())))
            return matches
    return None


def _parts(name: str) -> tuple[str, ...]:
    """A path without its suffix and case. CTM has no spaces, and writes underscores for them."""
    name = FILE_SUFFIX.sub("", unicodedata.normalize("NFC", name)).lower()
    return tuple(re.split(r"[/\\]+", "_".join(name.split())))


def _unknown(references: Transcripts, hypotheses: Transcripts, ours: Iterable, theirs: Iterable) -> UserError:
    known = dict.fromkeys(ours)
    unknown = [name for name in theirs if name not in known]
    return UserError(
        f"{hypotheses.path}: {len(unknown)} of its ids are not in {references.path}, such as "
        f"{unknown[0][:80]!r}, where that file has {next(iter(known), '')[:80]!r}; give both the same ids, "
        "or pair lines that have none with --by-position"
    )


def _is_ignored(line: Line) -> bool:
    return line.slots[0][0].lower() == IGNORED


def _pair_by_time(references: Transcripts, hypotheses: Transcripts) -> list[Pair]:
    """As in sclite, a word belongs to the first segment that ends after its middle, or else to the last."""
    segments: dict[str, dict[str, list[Line]]] = {}
    for line in sorted(references.lines, key=lambda line: line.start):
        segments.setdefault(line.audio, {}).setdefault(line.channel, []).append(line)
    words: dict[str, dict[str, list[Line]]] = {}
    for line in hypotheses.lines:
        words.setdefault(line.audio, {}).setdefault(line.channel, []).extend(line.words)
    if (matches := _match(segments, words)) is None:
        raise _unknown(references, hypotheses, segments, words)

    pairs: list[Pair] = []
    for audio, channels in segments.items():
        heard = words[matches[audio]] if audio in matches else {}
        if len(channels) == len(heard) == 1:  # whatever each file calls its one channel
            heard = dict(zip(channels, heard.values(), strict=True))
        if extra := heard.keys() - channels.keys():
            raise UserError(
                f"{hypotheses.path}: {references.path} has no channel {min(extra)} of {audio[:80]!r}; "
                "give both the same channels"
            )
        for channel, lines in channels.items():
            ends = list(accumulate((line.end or 0 for line in lines), max))
            found: list[list[str]] = [[] for _ in lines]
            for word in sorted(heard.get(channel, []), key=lambda word: word.start):
                index = bisect_right(ends, (word.start + (word.end or 0)) / 2, hi=len(lines) - 1)
                found[index].append(word.slots[0][0])
            pairs += [
                (line, line._replace(slots=[[" ".join(text)]]) if channel in heard else None)
                for line, text in zip(lines, found, strict=True)
                if not _is_ignored(line)
            ]
    return pairs
