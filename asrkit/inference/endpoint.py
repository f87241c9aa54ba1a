"""Ending an utterance soon after a whole sentence of a grammar, without waiting for a long pause."""

from collections.abc import Callable

import numpy as np

from asrkit.store.model_folder import ModelInfo

ASK_AFTER_FRAMES = 2  # of a pause
# The pause that ends a sentence which no word can follow, and one that could go on.
CLOSED_SECONDS, OPEN_SECONDS = 0.3, 0.6
QUIET_SHARE = 0.01  # of the power of the utterance's loudest frame


class Endpoint:
    """It watches one utterance, and judges each frame once, so the size of the chunks does not matter.

    The model's outputs lag by its look-ahead. So after a closed sentence, the newest audio counts as a pause
    too if it is quiet.
    """

    def __init__(self, info: ModelInfo, hop: int, frame_seconds: float) -> None:
        self._hop = hop
        self._ahead = info.model.lookahead + 1 if info.model.frontend == "conv" else 0  # frames, at least
        self._closed, self._open = (round(each / frame_seconds) for each in (CLOSED_SECONDS, OPEN_SECONDS))
        self._frames = self._pause = 0
        self._goes_on: bool | None = None

    def find(
        self,
        silent: np.ndarray,
        samples: Callable[[int, int], np.ndarray],
        goes_on: Callable[[int], bool | None],
    ) -> int | None:
        """After how many frames the utterance ends, if it does.

        `goes_on` says whether a word may follow the sentence in so many frames, or None if they hold none.
        """
        for is_silent in silent[self._frames :].tolist():
            self._frames, self._pause = self._frames + 1, (self._pause + 1) * is_silent
            if self._pause == ASK_AFTER_FRAMES < self._frames:
                self._goes_on = goes_on(self._frames)
            if self._pause < ASK_AFTER_FRAMES or self._goes_on is None:
                continue
            if self._pause >= (self._open if self._goes_on else self._closed):
                return self._frames
            if not self._goes_on:
                audio = samples(0, (self._frames - 1 + self._ahead) * self._hop)
                power = audio[: len(audio) // self._hop * self._hop].reshape(-1, self._hop).var(axis=1)
                if power[-self._closed :].max() < QUIET_SHARE * power.max():
                    return self._frames
        return None
