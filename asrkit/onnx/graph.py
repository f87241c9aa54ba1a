"""The acoustic model, from the waveform on, as an ONNX graph of standard operators.

ONNX's LSTM has no projection and torch's exporter unrolls time, so the graph is written out here, with a Scan
for each time loop. It follows `TorchEngine` step by step, and export checks that the two agree.
"""

from typing import Any

import numpy as np
import onnx

from asrkit import __version__
from asrkit.audio.fbank import Fbank
from asrkit.models.acoustic import FEATURE_FLOOR, AcousticModel
from asrkit.onnx.builder import BOOL, FLOAT, INT64, Graph
from asrkit.onnx.emitters import emit, state_shapes
from asrkit.onnx.pieces import array, count_windows, length_of

OPSET, IR_VERSION = 17, 8
END = np.iinfo(np.int64).max


def build_graph(fbank: Fbank, model: AcousticModel, int8: bool) -> onnx.ModelProto:
    g, streams = Graph(int8), model.config.streams
    (left, right), bins, stride = model.frontend.context, len(model.mean), model.config.subsampling
    shapes = [shape for layer in model.layers for shape in state_shapes(layer)]
    samples = g.input(["samples"], "waveform")
    states: list[Any] = [np.zeros(shape) for shape in shapes]
    before: Any = np.zeros((left, bins))
    after: Any = np.zeros((right, bins))
    if streams:
        states, waiting, before = _unpack(g, g.input(["state"], "state"), shapes, left, bins)
        samples = g("Concat", waiting, samples, axis=0)
        after = g("Slice", after, [0], g("Where", g.input([], "last", BOOL), [right], [0]))

    features = g("Max", emit(g, fbank, samples), FEATURE_FLOOR)
    mean = array(model.mean)
    if model.config.normalization == "utterance":
        length = g("Cast", g("Max", length_of(g, features), [1]), to=FLOAT)
        mean = g("Div", g("ReduceSum", features, [0]), length)
    frames = g("Concat", before, g("Div", g("Sub", features, mean), array(model.std)), after, axis=0)
    count = count_windows(g, frames, left + right + 1, stride)

    # Convolutions and scans fail on empty input.
    run, skip, columns = g.subgraph(), g.subgraph(), model.output.out_features
    results = _network(run, model, frames, states)
    nothing = [skip("Identity", value) for value in (np.zeros((0, columns)), *states)]
    branches = {"then_branch": run.build(results), "else_branch": skip.build(nothing)}
    log_probs, *states = g("If", g("Greater", count, [0]), outputs=len(results), **branches)

    if has_crf := columns > model.tokens:
        log_probs = g("Slice", log_probs, [0], g("Where", g.flag("crf"), [columns], [model.tokens]), [1])
    outputs: list[str] = [log_probs]
    declared: dict[str, list[Any]] = {"log_probs": ["frames", "columns" if has_crf else columns]}
    if streams:
        waiting = g("Slice", samples, g("Mul", length_of(g, features), [fbank.shift]), [END])
        frames = g("Slice", frames, g("Mul", count, [stride]), [END])
        parts = [g("Cast", length_of(g, waiting), to=FLOAT), *states, waiting, frames]
        outputs.append(g("Concat", *(g("Reshape", part, [-1]) for part in parts), axis=0))
        declared["next_state"] = ["next_state"]
    return onnx.helper.make_model(
        g.build(outputs, declared),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="asrkit",
        producer_version=__version__,
    )


def _unpack(
    g: Graph, state: str, shapes: list[tuple[int, int]], left: int, bins: int
) -> tuple[list, str, str]:
    """One vector holds the number of waiting samples, the layers' states, those samples and the frames."""
    sizes = [1, *(rows * columns for rows, columns in shapes)]
    initial = g("ConstantOfShape", [sum(sizes) + left * bins])
    state = g("Concat", state, g("Slice", initial, g("Mul", length_of(g, state), [1 << 32]), [END]), axis=0)
    count, *layers = g("Split", g("Slice", state, [0], [sum(sizes)]), sizes, outputs=len(sizes))
    middle = g("Add", g("Cast", count, to=INT64), [sum(sizes)])
    return (
        [g("Reshape", layer, shape) for layer, shape in zip(layers, shapes, strict=True)],
        g("Slice", state, [sum(sizes)], middle),
        g("Reshape", g("Slice", state, middle, [END]), [-1, bins]),
    )


def _network(g: Graph, model: AcousticModel, frames: str, states: list[Any]) -> list[str]:
    """`AcousticModel.run` for one utterance: outputs (T, columns), then each layer's next state."""
    x, finals = emit(g, model.frontend, frames), []
    for index, layer in enumerate(model.layers):
        y, *final = emit(g, layer, emit(g, model.norms[index], x), states[2 * index : 2 * index + 2])
        same_size = model.input_dims[index] == model.output.in_features
        x = g("Add", x, y) if model.config.residual and same_size else y
        finals += final
    logits = g("Reshape", emit(g, model.output, emit(g, model.norms[-1], x)), [0, -1, model.tokens])
    return [g("Flatten", g("LogSoftmax", logits)), *finals]
