"""Cutting a recording where it is quietest, for a model that cannot be asked where the pauses are."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrkit.inference.utterances import LONGEST_SECONDS

EARLIEST_SECONDS = 8.0
QUIET_STEPS = 30  # of 10 ms: longer than the closure of a stop
SHORTEST_SECONDS = 0.1  # less holds no word, and is too little for a model's convolutions


def cut_pieces(blocks: Iterable[np.ndarray], rate: int) -> Iterator[tuple[float, np.ndarray]]:
    """The start in seconds and the samples (N,) of each piece. Together they are the whole recording."""
    step, earliest, longest = rate // 100, int(EARLIEST_SECONDS * rate), int(LONGEST_SECONDS * rate)
    audio, first = np.zeros(0, np.float32), 0
    for block in blocks:
        audio = np.concatenate([audio, block])
        while len(audio) > longest:
            levels = sliding_window_view(audio[earliest:longest], step)[::step].std(1)
            quietest = sliding_window_view(levels, QUIET_STEPS).sum(1).argmin()
            cut = earliest + int(quietest + QUIET_STEPS // 2) * step
            yield first / rate, audio[:cut]
            audio, first = audio[cut:], first + cut
    if len(audio):
        yield first / rate, audio
