"""Recordings without transcripts, and the pieces of them that a model may label."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.audio.reading import find_audio
from asrkit.config import FeatureConfig
from asrkit.config.keys import as_paths
from asrkit.data.cache import Recording, SpeechSet, build_sets, scan_recordings
from asrkit.data.check import same_audio
from asrkit.data.sets import listed, raise_faults
from asrkit.data.utterance import Utterance
from asrkit.errors import UserError

log = logging.getLogger(__name__)

WHOLE_SECONDS = 30  # a recording up to this long is one piece


@dataclass(frozen=True)
class Unlabeled:
    recordings: dict[str, Recording]  # by path, in the order of their content's digests

    @classmethod
    def find(cls, setting: Any) -> "Unlabeled":
        """The recordings that `data.unlabeled` names. Copies count once, and any transcripts are ignored."""
        paths = []
        for path in as_paths(setting):
            if not (inside := [path] if path.is_file() else find_audio(path)):
                raise UserError(
                    f"data.unlabeled: no recordings in {path}; name recordings, or folders of them"
                )
            paths += [str(each.absolute()) for each in inside]
        scanned = scan_recordings(Utterance(path, path, "", path) for path in paths)
        raise_faults([f"data.unlabeled: {each}" for each in scanned.values() if isinstance(each, UserError)])
        unique = {each.digest: (path, each) for path, each in scanned.items() if isinstance(each, Recording)}
        return cls(dict(unique[digest] for digest in sorted(unique)))

    @property
    def hours(self) -> float:
        return sum(recording.seconds for recording in self.recordings.values()) / 3600

    def pieces(
        self,
        cut: Callable[[str], Iterable[tuple[float, float]]],
        features: FeatureConfig,
        sets: dict[str, SpeechSet],
    ) -> SpeechSet:
        """Utterances without text, none of which is in `sets`. `cut` gives a long recording's spans."""
        utterances = []
        for path, recording in self.recordings.items():
            name = f"{Path(path).stem}-{recording.digest[:8]}"
            if recording.seconds <= WHOLE_SECONDS:
                utterances.append(Utterance(name, path, "", name))
                continue
            for start, end in cut(path):
                piece = f"{name}-{round(100 * start):07d}"
                utterances.append(Utterance(piece, path, "", piece, round(start, 3), round(end - start, 3)))
        speech, faults = build_sets({"train": utterances}, self.recordings, features)["train"]
        lines, dropped = listed("left out of data.unlabeled", "unreadable or empty", faults), set()
        for name, other in sets.items():
            shared = [index for index, _ in same_audio(speech, other, share=0)]
            ids = [speech.utterances[index].id for index in shared]
            lines += listed("left out of data.unlabeled", f"the same audio is in {name}", ids)
            dropped.update(shared)
        for line in lines:
            log.info("%s", line)
        kept = [
            n for n, entry in enumerate(speech.entries) if entry.sound and entry.frames and n not in dropped
        ]
        if not kept:
            raise UserError(
                "data.unlabeled has no speech that is not in the other sets; name other recordings"
            )
        return speech.select(kept)
