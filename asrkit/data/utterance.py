"""The one record that every corpus and format is read into."""

from typing import NamedTuple

MAX_TRAINING_SECONDS = 60


class Utterance(NamedTuple):
    id: str
    audio: str  # the path of the recording
    text: str
    speaker: str  # the id, when the speaker is unknown
    start: float = 0.0  # in seconds
    duration: float | None = None  # to the end of the recording by default
    channel: int | None = None  # counted from 0; all are mixed down by default
