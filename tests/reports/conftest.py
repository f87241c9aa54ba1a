import json
from dataclasses import asdict

import numpy as np
import pytest
import yaml

from asrkit.config import Config
from asrkit.data.utterance import Utterance
from asrkit.store.results import save_results, write_decode

WORDS = "the of and to a in that he was it his with as had for you not be her at".split()  # noqa: SIM905
PLACES = {"none": [], "per_element": ["output"], "per_frame": ["gates"], "combined": ["gates", "output"]}


def invent_utterances(count=120, speakers=8):
    random = np.random.default_rng(0)
    texts = (" ".join(random.choice(WORDS, random.integers(1, 25))) for _ in range(count))
    return [Utterance(f"u{n}", "moved.wav", text, f"s{n % speakers}") for n, text in enumerate(texts)]


def garble(text, rate, random):
    words = []
    for word in text.split():
        other = WORDS[random.integers(len(WORDS))]
        words += [[word], [other], [other], [], [word, other]][
            random.integers(1, 5) * (random.random() < rate)
        ]
    return " ".join(words)


def invent_run(
    folder, dropout="none", seed=1, rate=0.3, settings=None, utterances=None, decodes=None, curve=None
):
    """A run folder with made-up errors at about `rate`; without results if `decodes` is empty.

    `rate` may be a dictionary by set. `curve` gives the dev error after each epoch.
    """
    rates = rate if isinstance(rate, dict) else {"test": rate}
    rate = rates["test"]
    config = asdict(Config(seed=seed, run_dir=str(folder)))
    places = {f"dropout.{place}.granularity": "frame" for place in PLACES[dropout]}
    for key, value in ({"dropout.name": dropout} | places | (settings or {})).items():
        *groups, name = key.split(".")
        group = config
        for step in groups:
            group = group[step]
        group[name] = value
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump({"format_version": 1} | config, sort_keys=False))

    schedule = [[0, 0], [0.2, 0], [0.5, config["dropout"]["p"]], [1, 0]]
    command = " ".join(["asrkit train", *(f"{key}={value}" for key, value in (settings or {}).items())])
    info = {"format_version": 1, "command": command, "train_seconds": 60 + seed, "normalizer": "basic"}
    info |= {"schedule": dict.fromkeys(PLACES[dropout], schedule), "data": {"test": "0123abcd"}}
    (folder / "run.json").write_text(json.dumps(info))

    random = np.random.default_rng([seed, list(PLACES).index(dropout)])
    with (folder / "metrics.jsonl").open("w") as file:
        for epoch in range(1, 21):
            level = (curve(epoch) if curve else rate + 0.7**epoch) + random.normal(0, 0.004)
            row = {"format_version": 1, "progress": epoch / 20, "lr": 0.002 * (1 - epoch / 21)}
            row |= {"dev_wer": 100 * level, "dev_cer": 40 * level, "dev_loss": 2 * level, "train_loss": level}
            print(json.dumps(row), file=file)

    utterances = utterances or invent_utterances()
    references = [utterance.text for utterance in utterances]
    for key in [("test", "greedy")] if decodes is None else decodes:
        hypotheses = [garble(text, rates.get(key[0], rate), random) for text in references]
        save_results(folder, [write_decode(folder, *key, utterances, references, hypotheses)])
    return folder


@pytest.fixture(scope="session")
def make_run():
    return invent_run


@pytest.fixture(scope="session")
def make_utterances():
    return invent_utterances
