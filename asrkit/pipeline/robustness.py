"""How a run's model fares on a sample of dev that has been made noisy, distant or narrow."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from asrkit.audio import synthetic
from asrkit.audio.conditions import CONDITIONS, Condition
from asrkit.data.cache import SpeechSet
from asrkit.data.utterance import Utterance
from asrkit.data.waveforms import read_waveforms
from asrkit.decoding.greedy import greedy_reference
from asrkit.inference.recognizer import Recognizer
from asrkit.scoring.edits import percent
from asrkit.scoring.scores import Scores

log = logging.getLogger(__name__)

SAMPLE_SHARE = 1 / 600  # of all the audio that training went through, which keeps the cost in proportion
MOST_SECONDS = 400
SOUND_SECONDS = 3
SEED = 7  # not that of the sounds and rooms of training


def measure_robustness(recognizer: Recognizer, dev: SpeechSet, trained_seconds: float) -> dict[str, Any]:
    """The error rate under each built-in condition, and how many sounds without speech yield words."""
    order = [index for index in np.random.default_rng(SEED).permutation(len(dev)) if dev.texts[index]]
    seconds = min(SAMPLE_SHARE * trained_seconds, MOST_SECONDS)
    sample = dev.select(order[: np.searchsorted(dev.seconds[order].cumsum(), seconds) + 1]).utterances
    rate, rng = recognizer.sample_rate, np.random.default_rng(SEED)
    audio = read_waveforms(sample, rate)
    scores = {
        name: score_under(condition, recognizer, sample, audio) for name, condition in CONDITIONS.items()
    }
    rates = {name: percent(*each.tally()) for name, each in scores.items()}
    sounds = [0.03 * synthetic.sound(rng, SOUND_SECONDS * rate, rate) for _ in range(int(seconds / 4) + 1)]
    worded, clean = sum(map(bool, recognizer.transcribe_all(sounds))), scores["Clean"]
    listed = ", ".join(f"{name[0].lower()}{name[1:]} {value:.1f}" for name, value in rates.items())
    log.info(f"{clean.label()} on {len(sample)} dev utterances: {listed}")
    log.info(f"{worded} of {len(sounds)} synthetic sounds without speech yield words")
    size = {"utterances": len(sample), "length": int(clean.tally()[1].sum()), "noun": clean.noun()}
    return size | {"label": clean.label(), "rates": rates, "sounds": len(sounds), "sounds_with_words": worded}


def score_under(
    condition: Condition, recognizer: Recognizer, utterances: Sequence[Utterance], audio: Sequence[np.ndarray]
) -> Scores:
    """`audio` holds the samples of the utterances, whose text is normalised."""
    rng, tokenizer = np.random.default_rng(SEED), recognizer.tokenizer
    heard = recognizer.transcribe_all(condition(samples, recognizer.sample_rate, rng) for samples in audio)
    greedy = recognizer.info.decoder.name == "greedy"
    said = [greedy_reference(tokenizer, each.text) if greedy else each.text for each in utterances]
    ids, speakers = [each.id for each in utterances], [each.speaker for each in utterances]
    return Scores(ids, speakers, said, [each.text for each in heard], tokenizer.unit if greedy else "word")
