"""Which tiers of an annotation file hold speech, and the utterances in them."""

import re
from bisect import bisect_left
from collections import Counter
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from asrkit.data.formats.paths import fold
from asrkit.data.formats.records import Reading, make_utterance
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.text.tables import column_key

# These match whole words of a tier's name. The short ones are Toolbox's markers.
NOT_SPEECH = re.compile(
    r"(?<![^_])(transl|tradu|übersetz|uebersetz|перевод|gloss?|morph|comment|kommentar|phonem|phonet|gest|marker"
    r"|(note|remark|phone|segment|syllable|tone|break|noise|silence|event|tag|topic|pron|pronunciation)s?(?![^_])"
    r"|(gls|pos|lit|free|ipa|kan|mau|misc|style|lemma|lang|language|ref|id|vot)(?![^_]))"
)
TOOLBOX_MARKERS = {"ft", "fte", "ftn", "fn", "tf", "ge", "gn", "gl", "mb", "ps", "nt"}
SPEECH = re.compile(
    r"(?<![^_])(transcri|utter|utt|phrase|sentence|ortho?|ort|speech|text|txt|tx|word|default|tier|label)"
)
WITH_SPEAKER = [re.compile(r"(?P<kind>.+?)@(?P<speaker>.+)"), re.compile(r"(?P<speaker>.+) - (?P<kind>.+)")]
CHANNEL = re.compile(r"@channel (\d{1,3})$")
PAUSES = {"sil", "sp", "<sil>", "<p:>", "<p>", "{sl}", "<eps>", "#", "_"}
MAX_WORD_SECONDS = 0.7  # the median in a tier of words
MIN_PAUSE, MAX_JOINED_SECONDS = 0.3, 15.0
MAX_TIERS = 200


class Segment(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str = ""
    channel: int | None = None


class Tier(NamedTuple):
    name: str  # empty in a format without tiers
    segments: list[Segment]
    speaker: str = ""
    type: str = ""  # ELAN's name for what it holds
    divides: str = ""  # the tier whose segments it cuts into smaller ones


def speech_in(path: Path, tiers: list[Tier], audio: str, reading: Reading) -> list[Utterance]:
    """The utterances of the tiers that `data.tiers` names, or of those that can only be speech."""
    if len(tiers) > MAX_TIERS:
        raise UserError(f"{path}: more than {MAX_TIERS} tiers; delete those that are not speech")
    tiers = [
        tier._replace(segments=sorted((s for s in tier.segments if s.text.strip()), key=lambda s: s[:2]))
        for tier in tiers
    ]
    chosen = tiers
    if any(tier.name for tier in tiers):
        chosen = _named(path, tiers, reading) if reading.data.tiers else _evident(path, tiers)
        ignored = [tier.name for tier in tiers if tier.segments and tier not in chosen]
        used = ", ".join(tier.name for tier in chosen)
        reading.notes[f"tiers used: {used or 'none'}; ignored: {', '.join(ignored) or 'none'}"].append(path)
    utterances = []
    for tier in chosen:
        kind, speaker = _parts(tier)
        is_generic = SPEECH.search(column_key(kind))
        speaker = speaker or ("" if is_generic and len(chosen) == 1 else tier.name)
        if side := CHANNEL.search(tier.name):
            speaker = tier.speaker
        for start, end, text, own, channel in _joined(tier.segments) if _holds_words(tier) else tier.segments:
            if end <= start:
                reading.warnings["segments without a length are left out"].append(f"{path} at {start:g} s")
                continue
            try:
                utterances.append(
                    make_utterance(
                        audio,
                        " ".join(text.split()),
                        "",
                        own or speaker,
                        max(start, 0),
                        end=end,
                        channel=int(side[1]) if side else channel,
                    )
                )
            except UserError as error:
                reading.faults.append(f"{path}, at {start:g} s: {error}")
    if not utterances:
        reading.warnings["annotation files without any speech"].append(str(path))
    return sorted(utterances, key=lambda utterance: utterance.start)


def tier_patterns(setting: Any) -> list[str]:
    if isinstance(setting, dict):
        raise UserError("data.tiers must be a name or a list, as in data.tiers='[Ann,Bob]'")
    return [str(name) for name in (setting if isinstance(setting, list) else [setting]) if name is not None]


def _named(path: Path, tiers: list[Tier], reading: Reading) -> list[Tier]:
    names = set()
    for pattern in tier_patterns(reading.data.tiers):
        exact = {tier.name for tier in tiers if tier.name == pattern}
        if found := exact or {
            tier.name for tier in tiers if fnmatchcase(fold(tier.name.strip()), fold(pattern))
        }:
            reading.met.add(f"data.tiers.{pattern}")
            names |= found
    if not names and any(tier.segments for tier in tiers):
        raise _unclear(path, tiers, "it has none of data.tiers")
    return [tier for tier in tiers if tier.name in names]


def _evident(path: Path, tiers: list[Tier]) -> list[Tier]:
    """Tiers that are not named as something else, provided that none could be a translation of another."""
    if ours := [tier for tier in tiers if _parts(tier)[0] == "utterances"]:
        return ours
    if not (filled := [tier for tier in tiers if tier.segments]):
        return []
    left = [tier for tier in filled if not _is_other(tier)]
    names = {tier.name for tier in left}
    left = [tier for tier in left if tier.divides not in names]
    if sentences := [tier for tier in left if not _holds_words(tier)]:
        spoken = _words(sentences)
        left = [
            tier
            for tier in left
            if tier in sentences or 2 * (_words([tier]) & spoken).total() < _words([tier]).total()
        ]
    if not left:
        raise _unclear(path, tiers, "no tier seems to hold speech")
    for one, other in combinations(left, 2):
        if not _are_two_voices(one, other) and (_coincides(one, other) or _coincides(other, one)):
            raise _unclear(
                path, tiers, f"{one.name} and {other.name} cover the same times, so one may be a translation"
            )
    return left


def _are_two_voices(one: Tier, other: Tier) -> bool:
    """Speakers may overlap, but they do not begin their sentences together, as a translation does."""
    (kind, speaker), (other_kind, other_speaker) = _parts(one), _parts(other)
    starts = [{round(segment.start, 1) for segment in tier.segments} for tier in (one, other)]
    in_step = 2 * len(starts[0] & starts[1]) > min(map(len, starts)) and not _holds_words(one)
    return kind == other_kind and speaker != other_speaker and not in_step


def _unclear(path: Path, tiers: list[Tier], cause: str) -> UserError:
    filled = [tier for tier in tiers if tier.segments]
    samples = [" ".join(" / ".join(segment.text for segment in tier.segments[:9]).split()) for tier in filled]
    listing = "".join(
        f"\n    {tier.name}: {sample:.70}" for tier, sample in zip(filled, samples, strict=True)
    )
    return UserError(
        f"{path}: {cause}; name the tiers of speech, as in data.tiers='[\"{filled[0].name}\"]':{listing}"
    )


def _parts(tier: Tier) -> tuple[str, str]:
    """What a tier holds and whose it is, from names such as `tx@Ann` and `Ann - words`."""
    match = next(filter(None, (pattern.fullmatch(tier.name) for pattern in WITH_SPEAKER)), None)
    return (
        (match["kind"].strip(), tier.speaker or match["speaker"].strip())
        if match
        else (tier.name, tier.speaker)
    )


def _is_other(tier: Tier) -> bool:
    kind = _parts(tier)[0]
    if kind in TOOLBOX_MARKERS or NOT_SPEECH.search(column_key(kind)):
        return True
    if kind != tier.name and NOT_SPEECH.search(column_key(tier.name)) and not SPEECH.search(column_key(kind)):
        return True  # "Translation - English"
    return bool(NOT_SPEECH.search(column_key(tier.type)) and not SPEECH.search(column_key(kind)))


def _holds_words(tier: Tier) -> bool:
    """Whether its segments are single words of running speech, as an aligner leaves them."""
    spoken = [segment for segment in tier.segments if segment.text.lower() not in PAUSES]
    if not spoken or _parts(tier)[0] == "utterances":
        return False
    single = sum(len(segment.text.split()) == 1 for segment in spoken)
    is_short = median(segment.end - segment.start for segment in spoken) < MAX_WORD_SECONDS
    return single > 0.9 * len(spoken) and is_short


def _joined(words: list[Segment]) -> list[Segment]:
    """Words as utterances that end at pauses."""
    joined: list[Segment] = []
    for word in (word for word in words if word.text.lower() not in PAUSES):
        last = joined[-1] if joined else None
        if (
            last
            and last[3:] == word[3:]
            and word.start - last.end < MIN_PAUSE
            and word.end - last.start < MAX_JOINED_SECONDS
        ):
            joined[-1] = last._replace(end=max(last.end, word.end), text=f"{last.text} {word.text}")
        else:
            joined.append(word)
    return joined


def _words(tiers: list[Tier]) -> Counter[str]:
    texts = (s.text.casefold() for tier in tiers for s in tier.segments if s.text.lower() not in PAUSES)
    return Counter(re.findall(r"\w+", " ".join(texts)))


def _coincides(one: Tier, other: Tier) -> bool:
    """Whether most of the time that one tier covers lies inside the other's segments."""
    starts, shared, reached = [segment.start for segment in other.segments], 0.0, 0.0
    for start, end, *_ in one.segments:
        start, reached = max(start, reached), max(end, reached)
        near = other.segments[max(bisect_left(starts, start) - 1, 0) : bisect_left(starts, end)]
        shared += sum(max(min(end, each.end) - max(start, each.start), 0) for each in near)
    return 2 * shared > sum(segment.end - segment.start for segment in one.segments)
