"""The check before training: what the data holds, what cannot be learnt from it, and what leaks."""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from asrkit.data.cache import SpeechSet
from asrkit.data.sets import PreparedData, listed, raise_faults
from asrkit.data.utterance import MAX_TRAINING_SECONDS

log = logging.getLogger(__name__)

MAX_LEFT_OUT = 0.25  # of the training utterances, or of their duration
MAX_CHARACTERS_SHOWN = 150
FAST, SLOW, LONG = 3, 5, 10  # outliers, as factors of the set's median


@dataclass(frozen=True)
class CheckedData:
    sets: dict[str, SpeechSet]
    summary: list[str]


def check_data(prepared: PreparedData, frames_needed: Callable[[str], int]) -> CheckedData:
    """Log a summary, leave out of training what cannot be learnt, and raise all faults as one error.

    `frames_needed(text)` is the fewest feature frames on which the model can emit the text.
    """
    train, faults = prepared.sets["train"], list(prepared.faults)
    unfit = _unfit(train, frames_needed)
    dropped = list(unfit)
    if max(len(dropped) / len(train), train.seconds[dropped].sum() / train.seconds.sum()) > MAX_LEFT_OUT:
        share = f"{len(dropped):,} of {len(train):,} utterances ({_duration(train.seconds[dropped].sum())})"
        faults.append(f"train: {share} would be left out, which is too much; mend them:")
        faults += [f"train: {train.utterances[i].id}: {reason}" for i, reason in unfit.items()]
    leaks, warnings = _leaks(prepared)
    faults += leaks
    if prepared.held_out:
        repeats = same_audio(train, prepared.sets["dev"])
        unfit |= {i: "the same audio as a held-out utterance" for i, _ in repeats}
    sets = prepared.sets | {"train": train.select([i for i in range(len(train)) if i not in unfit])}
    for name, speech in sets.items():
        if not faults and not any(utterance.text for utterance in speech.utterances):
            faults.append(f"{name}: no usable utterance has any words; add recordings with transcripts")

    summary = [_describe(name, speech) for name, speech in sets.items()] + prepared.notes
    summary += _alphabet(sets)
    summary += [_shared(name, speech, sets["train"]) for name, speech in sets.items() if name != "train"]
    for reason in dict.fromkeys(unfit.values()):
        ids = [train.utterances[i].id for i in unfit if unfit[i] == reason]
        summary += listed("left out of training", reason, ids)
    summary += warnings
    for name, speech in sets.items():
        summary += _outliers(name, speech, frames_needed)
    for line in summary:
        log.info("%s", line)
    raise_faults(faults)
    return CheckedData(sets, summary)


def check_new_sets(sets: dict[str, SpeechSet], train: SpeechSet) -> None:
    """Refuse to score a model on audio that it was trained on."""
    raise_faults([fault for name, speech in sets.items() for fault in _trained_on(name, speech, train)])


def count_shared(speech: SpeechSet, train: SpeechSet) -> dict[str, int]:
    """How many of a set's speakers and sentences the training set has too."""
    sentences = set(train.texts)
    repeated = sum(text in sentences for text in speech.texts)
    return {"speakers": len(_speakers(speech) & _speakers(train)), "sentences": repeated}


def _trained_on(name: str, speech: SpeechSet, train: SpeechSet) -> list[str]:
    pairs = ((speech.utterances[i].id, train.utterances[j].id) for i, j in same_audio(speech, train))
    return [
        f"{name}: {ours}: the same audio as {theirs} in train; delete one of them" for ours, theirs in pairs
    ]


def _unfit(speech: SpeechSet, frames_needed: Callable[[str], int]) -> dict[int, str]:
    """The utterances that cannot be trained on, by index, each with its cause and cure."""
    unfit = {}
    for i, (utterance, entry) in enumerate(zip(speech.utterances, speech.entries, strict=True)):
        if not utterance.text:
            unfit[i] = "no words in the transcript; write what is said"
        elif not entry.sound:
            unfit[i] = "digital silence; check the file and the channel"
        elif speech.seconds[i] > MAX_TRAINING_SECONDS:
            unfit[i] = f"longer than {MAX_TRAINING_SECONDS} s; cut it into segments"
        elif entry.frames < max(frames_needed(utterance.text), 1):
            unfit[i] = "too short for its labels; check the transcript, or lower model.subsampling"
    return unfit


def _leaks(prepared: PreparedData) -> tuple[list[str], list[str]]:
    """Faults for audio that is both trained on and scored, and warnings for test audio that is in dev."""
    faults, warnings = [], []
    for name, speech in list(prepared.sets.items())[1:]:
        for source in ("train", "dev"):
            if name == "dev" and (source == "dev" or prepared.held_out):
                continue
            other = prepared.sets[source]
            if source == "train" or prepared.held_out:
                faults += _trained_on(name, speech, other)
            else:
                cause = "also in dev, on which choices are made, so its WER is too good; separate the sets"
                ids = [speech.utterances[i].id for i, _ in same_audio(speech, other)]
                warnings += listed(f"warning: {name}", cause, ids)
    return faults, warnings


def same_audio(speech: SpeechSet, other: SpeechSet, share: float = 0.5) -> Iterator[tuple[int, int]]:
    """Indices of utterances with the same samples, or with this share of the shorter one's span in common."""
    sounds = {entry.sound: j for j, entry in enumerate(other.entries)}
    recordings = {entry.recording for entry in speech.entries}
    spans = defaultdict(list)
    for j, (utterance, entry) in enumerate(zip(other.utterances, other.entries, strict=True)):
        if entry.recording in recordings:
            spans[entry.recording].append((utterance.start, utterance.start + other.seconds[j], j))
    for found in spans.values():
        found.sort()
    longest = other.seconds.max(initial=0)
    for i, (utterance, entry) in enumerate(zip(speech.utterances, speech.entries, strict=True)):
        if not entry.sound:
            continue
        if entry.sound in sounds:
            yield i, sounds[entry.sound]
            continue
        start, end, near = utterance.start, utterance.start + speech.seconds[i], spans[entry.recording]
        for first, last, j in near[bisect_left(near, (start - longest,)) : bisect_left(near, (end,))]:
            apart = len({utterance.channel, other.utterances[j].channel} - {None}) == 2
            if not apart and min(end, last) - max(start, first) > share * min(end - start, last - first):
                yield i, j
                break


def _describe(name: str, speech: SpeechSet) -> str:
    speakers = len(_speakers(speech))
    words = sum(len(utterance.text.split()) for utterance in speech.utterances)
    lengths = f", {speech.seconds.min():.1f} to {speech.seconds.max():.1f} s each" if len(speech) else ""
    return (
        f"{name}: {_duration(speech.seconds.sum())}, {len(speech):,} utterances{lengths}, {words:,} words, "
        + (f"{speakers:,} speaker{'s' * (speakers > 1)}" if speakers else "speakers unknown")
    )


def _alphabet(sets: dict[str, SpeechSet]) -> Iterator[str]:
    counts = Counter("".join(utterance.text for utterance in sets["train"].utterances))
    alphabet = sorted(counts.keys() - {" "})
    more = " ..." * (len(alphabet) > MAX_CHARACTERS_SHOWN)
    yield f"alphabet: {len(alphabet):,} characters: {' '.join(alphabet[:MAX_CHARACTERS_SHOWN])}{more}"
    common = {character for character, count in counts.items() if count > 2} | {" "}
    for name, speech in sets.items():
        known = common if name == "train" else {*counts, " "}
        odd = [u for u in speech.utterances if not known.issuperset(u.text)]
        ids = [f"{u.id} ({' '.join(sorted(set(u.text) - known))})" for u in odd]
        cause = (
            "seen once or twice; respell them if they are slips"
            if name == "train"
            else "not seen in training"
        )
        yield from listed(f"warning: {name}", f"characters {cause}", ids)
    if digits := {character for character in alphabet if character.isdecimal()}:
        ids = [u.id for u in sets["train"].utterances if not digits.isdisjoint(u.text)]
        yield from listed("warning: train", "digits; numbers are learnt better when spelt as spoken", ids)


def _shared(name: str, speech: SpeechSet, train: SpeechSet) -> str:
    shared, speakers = count_shared(speech, train), len(_speakers(speech))
    voices = f"{shared['speakers']:,} of {speakers:,} speakers and " if speakers else ""
    return f"overlap: {name} shares {voices}{shared['sentences']:,} of {len(speech):,} sentences with train"


def _outliers(name: str, speech: SpeechSet, frames_needed: Callable[[str], int]) -> Iterator[str]:
    rates = np.array([len(utterance.text) for utterance in speech.utterances]) / speech.seconds
    if not rates.any():
        return
    rate, length = np.median(rates[rates > 0]), np.median(speech.seconds)
    suspects = {
        f"over {FAST} times the usual speaking rate; check the transcript": rates > FAST * rate,
        f"under 1/{SLOW} of the usual speaking rate; check the transcript": (rates < rate / SLOW)
        & (rates > 0),
        f"over {LONG} times the usual length; consider segments": speech.seconds > LONG * length,
    }
    for cause, flags in suspects.items():
        yield from listed(f"warning: {name}", cause, [speech.utterances[i].id for i in np.flatnonzero(flags)])
    mixed = [
        u.id for u, entry in zip(speech.utterances, speech.entries, strict=True) if entry.channels_differ
    ]
    yield from listed(f"warning: {name}", "channels with different speech were mixed; name a channel", mixed)
    if name != "train":
        ids = [speech.utterances[i].id for i in _unfit(speech, frames_needed)]
        yield from listed(
            f"warning: {name}", "empty, silent, very long or too short; scored as they are", ids
        )


def _speakers(speech: SpeechSet) -> set[str]:
    return {utterance.speaker for utterance in speech.utterances if utterance.speaker != utterance.id}


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.2f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"
