"""Several channels as one."""

import numpy as np

FRAMES_A_SECOND, FRAMES_A_WINDOW = 40, 10
CANCELLED = 0.2  # the power of the channels' sum, over the sum of their powers; 1 if they are unrelated
QUIET = 0.01  # a channel with less than this share of the loudest one's power holds no speech of its own
ALIKE = 0.6  # the correlation between the loudness of two microphones that hear the same speech


class Mixer:
    """Averages a stream's channels, but takes one alone in each quarter of a second in which they cancel."""

    def __init__(self, rate: int) -> None:
        self._frame = int(rate) // FRAMES_A_SECOND
        self._held: np.ndarray | None = None  # the start of a window
        self._moments = np.zeros((1, 1))  # of the frames' (1, loudness of each channel)

    def __call__(self, chunk: np.ndarray, last: bool = False) -> np.ndarray:
        """Float32 (N,) or (N, channels) to (M,). `last` gives out what was held back."""
        if chunk.ndim == 1 or chunk.shape[1] == 1:
            mono = np.ascontiguousarray(chunk.reshape(-1))
            return mono if self._held is None else np.concatenate([self(self._held[:0], True), mono])
        if self._held is not None:
            chunk = np.concatenate([self._held, chunk])
        size = self._frame * FRAMES_A_WINDOW
        end = len(chunk) if last else len(chunk) - len(chunk) % size
        self._held = chunk[end:].copy() if end < len(chunk) else None
        windows = [self._mix(chunk[start : start + size].T.copy()) for start in range(0, end, size)]
        return np.concatenate([np.zeros(0, np.float32), *windows])

    @property
    def channels_differ(self) -> bool:
        """Whether two channels have been loud at different times, as the sides of a call are."""
        if self._moments[0, 0] < FRAMES_A_SECOND:
            return False
        moments = self._moments / self._moments[0, 0]
        covariance = (moments - np.outer(moments[0], moments[0]))[1:, 1:]
        power, variance = moments.diagonal()[1:], covariance.diagonal()
        speaks = (power > QUIET * power.max()) & (variance > 0.1 * power)  # steady noise varies less
        scale = np.sqrt(variance[speaks])
        return bool((covariance[speaks][:, speaks] < ALIKE * np.outer(scale, scale)).any())

    def _mix(self, window: np.ndarray) -> np.ndarray:
        """(channels, N) to (N,)"""
        squares, total = np.square(window), window.sum(0)
        if count := window.shape[1] // self._frame:
            loudness = np.sqrt(squares[:, : count * self._frame].reshape(len(window), count, -1).mean(2))
            terms = np.vstack([np.ones(count), loudness])
            self._moments = self._moments + terms @ terms.T
        powers = squares.sum(1)
        if np.square(total).sum() < CANCELLED * powers.sum():
            return window[np.argmax(powers > powers.max() / 4)]
        return total / len(window)
