"""Writing an export, and proving that it is the same model."""

import logging
import re
import time
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.config import ModelConfig
from asrkit.config.schema import TARGET, is_lstmp
from asrkit.data.corpora import load_corpus
from asrkit.data.utterance import Utterance
from asrkit.data.waveforms import each_waveform, read_waveforms
from asrkit.errors import UserError
from asrkit.files import atomic, write_text
from asrkit.inference.engine import Engine, OnnxEngine
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.torch_engine import TorchEngine
from asrkit.onnx.graph import build_graph
from asrkit.scoring.edits import error_rates
from asrkit.store.model_folder import ModelFolder, describe_export, write_model
from asrkit.store.results import read_decode, read_results
from asrkit.store.run_folder import RunFolder

log = logging.getLogger(__name__)

FLOAT_TOLERANCE = 0.02  # the largest difference in any log-probability
INT8_TOLERANCE = 0.05  # the probability that may move to other tokens, on average over the frames
PROBES, PROBE_SECONDS, PROBE_CHUNK = 8, 20, 1500
MAX_DEV_UTTERANCES = 1000
# All that running an export imports, and the one use of those that a user may do without.
REQUIREMENTS = dict.fromkeys(
    ["numpy", "onnxruntime", "platformdirs", "pyyaml", "sentencepiece", "soundfile", "soxr"], ""
) | {
    "numba": "the search, grammars and align",
    "av": "MP3, M4A, Ogg and video",
    "websockets": "serve",
    "num2words": "digits in grammars, hot words and align's text",
    "praatio": "--format textgrid",
    "pympi-ling": "--format eaf",
}


def export(model: Path, out: Path, int8: bool = False) -> dict[str, Any]:
    """Write the folder `out`, whole or not at all, and return what its export.json records."""
    stored = ModelFolder(model)
    if stored.is_export:
        raise UserError(f"{model} is an export already; name the run that it came from")
    if not is_lstmp(network := stored.info.model):
        kind = network.layer[TARGET] if network.layer else network.cell.upper()
        raise UserError(f"a model of {kind} layers cannot be exported; only asrkit's LSTMP layers can")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not an empty folder; remove it, or name another")
    if stored.neural:
        log.warning(
            "warning: an export has no second pass, so it is faster and makes more errors than its run"
        )
    info = replace(stored.info, decoder=replace(stored.info.decoder, neural_weight=None))
    original, dev = TorchEngine(stored), _dev_set(stored)
    speech = dev or load_corpus("demo", Path())["dev"]
    rate = original.fbank.sample_rate
    probes = [each[: PROBE_SECONDS * rate] for each in read_waveforms(speech[:PROBES], rate)]
    probes += [probes[0][:length] for length in (0, original.fbank.length - 1, original.fbank.length)]

    # The float graph is checked even for int8, whose rounding could hide a small fault.
    for quantized in (False, True) if int8 else (False,):
        graph = build_graph(original.fbank, original.model, quantized).SerializeToString()
        difference = _compare(original, OnnxEngine(graph), probes, info.model, quantized)
    with atomic(out.resolve()) as partial:
        write_model(partial, info, stored.tokenizer, stored.lm, graph)
        write_text(partial / "requirements.txt", _requirements())
        facts = {"int8": int8, "streaming": info.model.streams, "sample_rate": info.features.sample_rate}
        measured = _measure(stored.path, partial, dev) if dev else None
        return describe_export(partial, facts | {"difference": difference, "dev": measured})


def _requirements() -> str:
    """A file for pip, with the versions that asrkit itself asks for."""
    declared = {}
    with suppress(metadata.PackageNotFoundError):  # run from a checkout
        lines = metadata.requires("asrkit") or ()
        declared = {re.split(r"[^\w-]", line)[0]: line.partition(";")[0].strip() for line in lines}
    return (
        "# To run this export: pip install --no-deps PATH_TO_ASRKIT, and pip install -r this file.\n"
        + "".join(
            f"{declared.get(name, name)}{use and f'  # only for {use}'}\n"
            for name, use in REQUIREMENTS.items()
        )
    )


def _compare(
    original: Engine, exported: Engine, probes: list[np.ndarray], model: ModelConfig, int8: bool
) -> dict[str, float]:
    """Run both on each probe, the export in chunks too if it streams, and fail if they disagree."""
    expected = [original(probe)[0] for probe in probes] * (1 + model.streams)
    found = [exported(probe)[0] for probe in probes]
    for probe in probes if model.streams else ():
        state, parts = None, []
        for start in range(0, len(probe) + 1, PROBE_CHUNK):
            end = start + PROBE_CHUNK
            part, state = exported(probe[start:end], state, end > len(probe))
            parts.append(part)
        found.append(np.concatenate(parts))
    largest = moved = float("inf")
    if [each.shape for each in found] == [each.shape for each in expected]:
        ours, theirs = np.concatenate(found), np.concatenate(expected)
        largest = float(np.abs(ours - theirs).max())
        moved = float(np.abs(np.exp(ours) - np.exp(theirs)).sum(1).mean() / (2 * model.outputs))
    if int8 and not moved <= INT8_TOLERANCE:
        raise UserError(
            f"int8 disagrees with the original on {moved:.0%} of the probability; leave out --int8"
        )
    if not int8 and not largest <= FLOAT_TOLERANCE:
        raise UserError(
            f"ONNX Runtime disagrees with the original by {largest:.3g} in log-probability, so nothing was "
            "written; please report this, with the model's config.json"
        )
    return {"largest_log_prob": largest, "mean_probability": moved}


def _dev_set(stored: ModelFolder) -> list[Utterance]:
    """The run's dev utterances, or an even sample of many; none if the run or its audio is elsewhere."""
    run_dir = stored.path.absolute().parent
    for row in read_results(run_dir) if RunFolder(run_dir).model == stored.path.absolute() else ():
        if row["set"].startswith("dev") and row["unit"] == "word" and (run_dir / "decode").exists():
            scores, table = read_decode(run_dir, row)
            table["text"] = scores.references
            dev = list(map(Utterance, *(table[field] for field in Utterance._fields)))
            if all(Path(each.audio).is_file() for each in dev):
                return dev[:: -(-len(dev) // MAX_DEV_UTTERANCES)]
    return []


def _measure(original: Path, exported: Path, dev: list[Utterance]) -> dict[str, float]:
    log.info("Transcribing %d dev utterances with the original and with the export", len(dev))
    before, after = Recognizer.load(original), Recognizer.load(exported)
    references, expected, found, seconds, busy = [], [], [], 0.0, 0.0
    after.transcribe(read_waveforms(dev[:1], after.sample_rate)[0])  # loads the search's compiled code
    for index, samples in each_waveform(dev, after.sample_rate):
        references.append(dev[index].text)
        expected.append(before.transcribe(samples).text)
        started = time.thread_time()
        found.append(after.transcribe(samples).text)
        busy += time.thread_time() - started
        seconds += len(samples) / after.sample_rate
    return {
        "utterances": len(dev),
        "wer": error_rates(references, found)[0],
        "original_wer": error_rates(references, expected)[0],
        "changed_utterances": sum(a != b for a, b in zip(found, expected, strict=True)),
        "real_time_factor": busy / seconds,
    }
