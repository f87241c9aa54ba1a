"""The samples of utterances."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from asrkit.audio.reading import Span, read_spans
from asrkit.data.utterance import Utterance


def each_waveform(utterances: Sequence[Utterance], sample_rate: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each utterance's index and samples, in no set order, for one decode of each recording."""
    by_recording = defaultdict(list)
    for index, utterance in enumerate(utterances):
        by_recording[utterance.audio].append(index)
    for audio, indices in by_recording.items():
        spans = [
            Span(each.start, each.duration, each.channel) for each in map(utterances.__getitem__, indices)
        ]
        yield from ((indices[each.number], each.samples) for each in read_spans(audio, sample_rate, spans))


def read_waveforms(utterances: Sequence[Utterance], sample_rate: int) -> list[np.ndarray]:
    found = dict(each_waveform(utterances, sample_rate))
    return [found[index] for index in range(len(utterances))]
