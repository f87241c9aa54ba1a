"""From the data settings to sets of utterances with their features."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from asrkit.config import DataConfig, FeatureConfig
from asrkit.config.keys import as_paths
from asrkit.data.cache import END_TOLERANCE, Recording, SpeechSet, build_sets, scan_recordings
from asrkit.data.corpora import load_corpus
from asrkit.data.formats.columns import named_columns
from asrkit.data.formats.records import Reading
from asrkit.data.formats.sources import read_sources
from asrkit.data.formats.tiers import tier_patterns
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError
from asrkit.files import cache_dir, printable, write_text
from asrkit.text.corpus import normalize_corpus

log = logging.getLogger(__name__)

MIN_SPEAKERS_TO_HOLD_OUT = 20
MAX_HELD_OUT = 2000  # utterances
MAX_FAULTS_SHOWN, MAX_IDS_SHOWN, MAX_NOTES_SHOWN = 100, 20, 10


@dataclass(frozen=True)
class PreparedData:
    sets: dict[str, SpeechSet]  # train, dev, then the test sets
    sample_rate: int
    faults: list[str]  # for check_data to raise, together with its own
    held_out: bool  # whether dev was taken from the training data
    notes: list[str]


def prepare_data(data: DataConfig, features: FeatureConfig, corpus_dir: Path) -> PreparedData:
    """Read every set and cache its features. Faults are raised only if nothing is left to train on."""
    if not data.corpus and not data.train:
        raise UserError("data.train is not set; give a manifest or a folder, as in data.train=train.csv")
    faults: list[str] = []
    tests = _name_sets(data.test, "test") if data.test else {}
    sets: dict[str, list[Utterance]] = {"train": [], "dev": []}
    if data.corpus:
        sets |= load_corpus(data.corpus, corpus_dir)
    if tests:
        sets = {"train": sets["train"], "dev": sets["dev"]}
    given = {"train": data.train, "dev": data.dev} | tests
    notes: list[str] = []
    sets |= _read_sets({name: sources for name, sources in given.items() if sources}, data, faults, notes)
    sets = {name: _normalized(name, utterances, data.text_rules, notes) for name, utterances in sets.items()}

    recordings = scan_recordings(chain(*sets.values()))
    notes += _cut_short(sets, recordings)
    readable = [r for u in sets["train"] if isinstance(r := recordings[u.audio], Recording)]
    rates = Counter(recording.sample_rate for recording in readable)
    sample_rate = features.sample_rate or (8000 if max(rates, default=0) <= 8000 else 16000)
    recorded = ", ".join(f"{count:,} at {rate} Hz" for rate, count in rates.most_common())
    notes.append(f"audio: modelled at {sample_rate} Hz; of the training utterances, {recorded}")
    if held_out := not sets["dev"]:
        sets["train"], sets["dev"], how = hold_out(sets["train"])
        notes.append(f"no dev set was given, so {how} held out from training")

    built = {}
    for name, result in build_sets(sets, recordings, replace(features, sample_rate=sample_rate)).items():
        built[name], unusable = result
        faults += [f"{'train' if held_out and name == 'dev' else name}: {fault}" for fault in unusable]
    if data.hours:
        built["train"] = _first_hours(built["train"], data.hours)
    if not any(utterance.text for utterance in built["train"].utterances):
        _log(notes)
        raise_faults(
            faults or ["train: fewer than two utterances with words; add recordings and transcripts"]
        )
    return PreparedData(built, sample_rate, faults, held_out, notes)


def prepare_sets(data: DataConfig, features: FeatureConfig) -> dict[str, SpeechSet]:
    """The sets of `data.test`, as new data for a run. A lone path is named after its file or folder."""
    assert features.sample_rate, "a finished run knows its sample rate"
    faults: list[str] = []
    notes: list[str] = []
    sets = {}
    for name, read in _read_sets(_name_sets(data.test, None), data, faults, notes).items():
        utterances = _normalized(name, read, data.text_rules, notes)
        recordings = scan_recordings(utterances)
        notes += _cut_short({name: utterances}, recordings)
        sets[name], unusable = build_sets({name: utterances}, recordings, features)[name]
        faults += [f"{name}: {fault}" for fault in unusable]
    _log(notes)
    raise_faults(faults)
    return sets


def hold_out(utterances: list[Utterance]) -> tuple[list[Utterance], list[Utterance], str]:
    """Training and dev utterances, and what the latter are. The choice depends on names alone."""
    spoken = [utterance for utterance in utterances if utterance.text]
    # A small corpus gives a tenth, since a WER on a few dozen utterances is mostly noise.
    wanted = min(max(len(spoken) // 20, min(len(spoken) // 10, 60), 1), MAX_HELD_OUT)
    sizes = Counter(u.speaker for u in spoken if u.speaker != u.id)
    speakers, total = set(), 0
    if len(sizes) >= MIN_SPEAKERS_TO_HOLD_OUT:
        for speaker in sorted(sizes, key=_shuffled):
            if total < wanted and sizes[speaker] <= min(0.75 * wanted, 1.2 * wanted - total):
                speakers.add(speaker)
                total += sizes[speaker]
        if total < wanted / 2 or len(speakers) < 2:  # the speakers are too large to fit
            smallest = sorted(sizes.keys() - speakers, key=lambda name: (sizes[name], _shuffled(name)))
            speakers.update(smallest[: max(2 - len(speakers), 1)])
        chosen = {utterance.id for utterance in utterances if utterance.speaker in speakers}
        how = f"{len(speakers)} speakers were"
    else:
        chosen = set(sorted((utterance.id for utterance in spoken), key=_shuffled)[:wanted])
        how = f"{len(chosen):,} utterances were"
    return [u for u in utterances if u.id not in chosen], [u for u in utterances if u.id in chosen], how


def _first_hours(speech: SpeechSet, hours: float) -> SpeechSet:
    """A sample across all speakers. One of fewer hours lies within it, so that they make a learning curve."""
    order = sorted(range(len(speech)), key=lambda index: _shuffled(f"hours {speech.utterances[index].id}"))
    count = int((speech.seconds[order].cumsum() < hours * 3600).sum()) + 1
    return speech.select(sorted(order[:count]))


def raise_faults(faults: list[str]) -> None:
    if faults:
        count = f"{len(faults):,} faults in the data:\n  " if len(faults) > 1 else ""
        raise UserError(printable(count + abridge(faults, MAX_FAULTS_SHOWN, "\n  ")))


def listed(label: str, cause: str, ids: list[str]) -> list[str]:
    """A line of the check's summary, unless there is nothing to list."""
    cases = f"{len(ids):,} case{'s' * (len(ids) > 1)}: {abridge(ids, MAX_IDS_SHOWN, ', ')}"
    return [printable(f"{label}: {cause}. {cases}")] if ids else []


def abridge(items: list[str], limit: int, separator: str) -> str:
    """The first items of a list and, if there are more, the name of a file that has them all."""
    if len(items) <= limit:
        return separator.join(items)
    text = printable("\n".join(items)) + "\n"
    file = cache_dir() / "lists" / f"{_shuffled(text)[:12]}.txt"
    write_text(file, text)
    return separator.join([*items[:limit], f"and {len(items) - limit:,} more, all listed in {file}"])


def _read_sets(
    given: dict[str, Any], data: DataConfig, faults: list[str], notes: list[str]
) -> dict[str, list[Utterance]]:
    # A setting that no file has any use for is a slip, though one set may well have no use for it.
    unmet = [f"data.columns.{field}" for field in named_columns(data.columns)]
    unmet += [f"data.tiers.{pattern}" for pattern in tier_patterns(data.tiers)]
    unmet += ["data.transcript_suffix"] * bool(data.transcript_suffix)
    sets = {}
    for name, sources in given.items():
        paths, reading = as_paths(sources), Reading(data, name if name in ("train", "dev") else "test")
        sets[name] = read_sources(paths, reading.faults, reading)
        if not sets[name] and not reading.faults and name != "dev":
            reading.faults.append(
                f"{', '.join(map(str, paths))}: no utterances; add some, or leave the set out"
            )
        faults += [f"{name}: {fault}" for fault in reading.faults]
        lines = [
            printable(f"{name}: {files[0].name}{f' and {len(files) - 1:,} more' * (len(files) > 1)}: {note}")
            for note, files in reading.notes.items()
        ]
        notes += abridge(lines, MAX_NOTES_SHOWN, "\n").splitlines()
        notes += chain(*(listed(f"warning: {name}", *warning) for warning in reading.warnings.items()))
        unmet = [setting for setting in unmet if setting not in reading.met]
    faults += [f"{setting}: matches nothing in the data; correct it, or leave it out" for setting in unmet]
    return sets


def _cut_short(
    sets: dict[str, list[Utterance]], recordings: dict[str, Recording | UserError]
) -> Iterator[str]:
    """A duration may have been meant only to describe its recording."""
    uses = Counter(utterance.audio for utterance in chain(*sets.values()))
    for name, utterances in sets.items():
        alone = ((u, recordings[u.audio]) for u in utterances if not u.start and uses[u.audio] == 1)
        ids = [
            u.id
            for u, r in alone
            if isinstance(r, Recording) and u.duration and r.seconds > u.duration + END_TOLERANCE
        ]
        cause = "the duration cuts the recording short; to read it all, set data.columns='{duration: null}'"
        yield from listed(f"warning: {name}", cause, ids)


def _log(notes: list[str]) -> None:
    for note in notes:
        log.info("%s", note)


def _name_sets(sources: Any, lone_name: str | None) -> dict[str, Any]:
    """Test sets by name. A name becomes a folder of the run."""
    if not isinstance(sources, dict):
        paths = as_paths(sources)
        stems = [path.absolute().name.split(".")[0] for path in paths]
        stems = [f"{stem}_data" if stem in ("train", "dev") else stem for stem in stems]
        names = [lone_name] if lone_name and len(paths) == 1 else [re.sub(r"[^\w-]", "_", s) for s in stems]
        sources = dict(zip(names, paths, strict=True))
        if len(sources) < len(paths):
            raise UserError("two test sets have one name; name them, as in data.test='{a: PATH, b: PATH}'")
    for name in map(str, sources):
        if name in ("train", "dev") or not re.fullmatch(r"\w[\w.-]*", name):
            raise UserError(
                f"a test set cannot be named {name!r}; name it, as in data.test='{{other: PATH}}'"
            )
    return {str(name): paths for name, paths in sources.items()}


def _normalized(name: str, utterances: list[Utterance], rules: str, notes: list[str]) -> list[Utterance]:
    try:
        texts, remarks = normalize_corpus([utterance.text for utterance in utterances], rules)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    notes += [f"{name}: {remark}" for remark in remarks if utterances]
    return [utterance._replace(text=text) for utterance, text in zip(utterances, texts, strict=True)]


def _shuffled(name: str) -> str:
    """A sort key that orders names at random, but in the same way everywhere."""
    return hashlib.sha256(name.encode()).hexdigest()
