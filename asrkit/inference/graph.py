"""The acoustic model, from the waveform on, as an ONNX graph of standard operators.

ONNX's LSTM has no projection and torch's exporter unrolls time, so the graph is written out here, with a Scan
for each time loop. It follows `TorchEngine` step by step, and export checks that the two agree.
"""

from typing import Any

import numpy as np
import onnx
from torch import Tensor, nn

from asrkit import __version__
from asrkit.features import PREEMPHASIS, Fbank
from asrkit.inference.engine import can_stream
from asrkit.inference.onnx_builder import BOOL, FLOAT, INT64, Graph
from asrkit.models.acoustic import FEATURE_FLOOR, AcousticModel
from asrkit.models.frontend import ConvFrontend
from asrkit.models.lstmp import LSTMP

OPSET, IR_VERSION = 17, 8
END = np.iinfo(np.int64).max


def build_graph(fbank: Fbank, model: AcousticModel, int8: bool) -> onnx.ModelProto:
    g, streams = Graph(), can_stream(model.config)
    (left, right), bins, stride = model.frontend.context, len(model.mean), model.config.subsampling
    shapes = [
        (layer.delay, size) for layer in _layers(model) for size in (layer.cell_dim, layer.recurrent_dim)
    ]
    samples = g.input(["samples"], "waveform")
    states: list[Any] = [np.zeros(shape) for shape in shapes]
    before: Any = np.zeros((left, bins))
    after: Any = np.zeros((right, bins))
    if streams:
        states, waiting, before = _unpack(g, g.input(["state"], "state"), shapes, left, bins)
        samples = g("Concat", waiting, samples, axis=0)
        after = g("Slice", after, [0], g("Where", g.input([], "last", BOOL), [right], [0]))

    features = g("Max", _fbank(g, fbank, samples), FEATURE_FLOOR)
    mean = _array(model.mean)
    if model.config.normalization == "utterance":
        length = g("Cast", g("Max", _length(g, features), [1]), to=FLOAT)
        mean = g("Div", g("ReduceSum", features, [0]), length)
    frames = g("Concat", before, g("Div", g("Sub", features, mean), _array(model.std)), after, axis=0)
    count = _count_windows(g, frames, left + right + 1, stride)

    # Convolutions and scans fail on empty input.
    run, skip, tokens = g.subgraph(), g.subgraph(), model.output.out_features
    results = _network(run, model, frames, states, int8)
    nothing = [skip("Identity", value) for value in (np.zeros((0, tokens)), *states)]
    branches = {"then_branch": run.build(results), "else_branch": skip.build(nothing)}
    log_probs, *states = g("If", g("Greater", count, [0]), outputs=len(results), **branches)

    outputs: list[str] = [log_probs]
    declared: dict[str, list[Any]] = {"log_probs": ["frames", tokens]}
    if streams:
        waiting = g("Slice", samples, g("Mul", _length(g, features), [fbank.shift]), [END])
        frames = g("Slice", frames, g("Mul", count, [stride]), [END])
        parts = [g("Cast", _length(g, waiting), to=FLOAT), *states, waiting, frames]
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
    state = g("Concat", state, g("Slice", initial, g("Mul", _length(g, state), [1 << 32]), [END]), axis=0)
    count, *layers = g("Split", g("Slice", state, [0], [sum(sizes)]), sizes, outputs=len(sizes))
    middle = g("Add", g("Cast", count, to=INT64), [sum(sizes)])
    return (
        [g("Reshape", layer, shape) for layer, shape in zip(layers, shapes, strict=True)],
        g("Slice", state, [sum(sizes)], middle),
        g("Reshape", g("Slice", state, middle, [END]), [-1, bins]),
    )


def _fbank(g: Graph, fbank: Fbank, samples: str) -> str:
    """(N,) to (T, bins). DC removal, pre-emphasis, the window and the DFT are one matrix.

    The runtime folds that matrix into a constant on loading; stored, it would rival the weights in size.
    """
    size, window = fbank.fft_size, _array(fbank.window)
    wave = np.cos(2 * np.pi * np.arange(size) / size)
    frequencies = np.tile(np.arange(size // 2), 2)  # no mel filter reaches the Nyquist frequency
    phases = np.repeat([0, size // 4], size // 2)  # cosines, then sines
    angles = g("Add", g("Mul", np.arange(fbank.length)[:, None], frequencies), phases)
    own, following = (g("Gather", wave, g("Mod", x, size)) for x in (angles, g("Add", angles, frequencies)))
    emphasis = PREEMPHASIS * np.append(window[1:], 0)  # the first sample's special case meets a window of 0
    basis = g("Sub", g("Mul", own, window[:, None]), g("Mul", following, emphasis[:, None]))
    basis = g("Sub", basis, g("ReduceMean", basis, axes=[0]))

    parts = g("MatMul", _windows(g, samples, fbank.length, fbank.shift), basis)
    power = g("Add", *g("Split", g("Mul", parts, parts), axis=1, outputs=2))
    mel = g("MatMul", power, _array(fbank.mel)[: size // 2])
    return g("Log", g("Max", mel, np.finfo(np.float32).eps))


def _network(g: Graph, model: AcousticModel, frames: str, states: list[Any], int8: bool) -> list[str]:
    """`AcousticModel.run` for one utterance: log-probabilities (T, V), then each layer's next state."""
    frontend, finals = model.frontend, []
    if isinstance(frontend, ConvFrontend):
        x = g("Unsqueeze", frames, [0, 1])
        for conv in (frontend.first, frontend.second):
            x = g(
                "Conv", x, _array(conv.weight), _array(conv.bias), strides=conv.stride, pads=conv.padding * 2
            )
            x = g("Relu", g("MaxPool", x, kernel_shape=[1, 2], strides=[1, 2]))
        x = _windows(g, g("Flatten", g("Transpose", x, perm=[2, 0, 3, 1])), frontend.taps, 1)
        x = _affine(g, g("Flatten", x), _array(frontend.linear.weight), _array(frontend.linear.bias), int8)
    else:
        x = g("Flatten", _windows(g, frames, sum(frontend.context) + 1, frontend.subsampling))
    for index, layer in enumerate(_layers(model)):
        normalized, state = _norm(g, model.norms[index], x), states[2 * index : 2 * index + 2]
        halves = [_lstmp(g, layer, side, normalized, state, int8) for side in range(layer.directions)]
        y = g("Concat", *(half[0] for half in halves), axis=1)
        same_size = layer.input_dim == layer.directions * layer.output_dim
        x = g("Add", x, y) if model.config.residual and same_size else y
        finals += halves[0][1:]
    x = _affine(g, _norm(g, model.norms[-1], x), _array(model.output.weight), _array(model.output.bias), int8)
    return [g("LogSoftmax", x), *finals]


def _lstmp(g: Graph, layer: LSTMP, direction: int, x: str, state: list[Any], int8: bool) -> list[str]:
    """One direction: (T, D) to (T, P), and the last `delay` cells and recurrent outputs.

    Each node in the loop costs about as much as its arithmetic, so constant factors go into the weights.
    """
    w_input, w_recurrent, bias, peepholes, w_projection, b_projection = (
        _array(weight[direction]) for weight in layer.weights
    )
    cells, fed_back, decay = layer.cell_dim, layer.recurrent_dim, layer.decay
    keep_i, keep_f, keep_o = _array(layer.gate_keep)
    w_projection = keep_o * w_projection

    s = g.subgraph()
    queues = [s.input([layer.delay, size]) for size in (cells, fed_back)]
    split = [s("Split", queue, [1, layer.delay - 1], outputs=2) for queue in queues if layer.delay > 1]
    cell, recurrent = [oldest for oldest, _ in split] or queues
    gates = _affine(s, recurrent, decay * w_recurrent, s.input([4 * cells]), int8, one_row=True)
    a_if, a_g, a_o = s("Split", s("Reshape", gates, [4, cells]), [2, 1, 1], outputs=3)
    i_f = s("Sigmoid", s("Add", a_if, s("Mul", cell, decay * peepholes[:2])))
    terms = s("Mul", i_f, s("Concat", s("Tanh", a_g), cell, axis=0))
    cell = s("MatMul", [[keep_i, keep_f * decay]], terms)
    gated = s("Mul", s("Sigmoid", s("Add", a_o, s("Mul", cell, peepholes[2]))), s("Tanh", cell))
    recurrent = _affine(s, gated, w_projection[:fed_back], b_projection[:fed_back], int8, one_row=True)
    newest = [cell, recurrent]
    queues = [s("Concat", rest, new, axis=0) for (_, rest), new in zip(split, newest, strict=False)] or newest

    *finals, gated = g(
        "Scan",
        *state,
        _affine(g, x, w_input, bias, int8),
        body=s.build([*queues, gated]),
        num_scan_inputs=1,
        scan_input_directions=[direction],
        scan_output_directions=[direction],
        outputs=3,
    )
    return [_affine(g, g("Flatten", gated), w_projection, b_projection, int8), *finals]


def _affine(g: Graph, x: str, weight: np.ndarray, bias: Any, int8: bool, one_row: bool = False) -> str:
    """x (T, D) times weight (N, D), plus bias. In int8, every frame and every output has a scale of its own.

    One scale for all of x, as the usual quantisers have, would make results depend on the size of the chunks.
    """
    if not int8:
        return g("Gemm", x, weight, bias, transB=1)
    # Unsigned weights: with signed ones, x86 processors without VNNI saturate their sums.
    steps = np.abs(weight).max(1).clip(1e-12) / 127
    levels, zero = (np.round(weight.T / steps) + 128).astype(np.uint8), np.uint8(128)
    if one_row:
        x, step, x_zero = g("DynamicQuantizeLinear", x, outputs=3)
        product = g("Cast", g("MatMulInteger", x, levels, x_zero, zero), to=FLOAT)
        return g("Add", g("Mul", product, g("Mul", step, steps)), bias)
    peak = g("Max", g("ReduceMax", g("Abs", x), axes=[1]), 1e-12)
    x = g("QuantizeLinear", g("Div", x, peak), 1 / 127, zero)
    product = g("Cast", g("MatMulInteger", x, levels, zero, zero), to=FLOAT)
    return g("Add", g("Mul", g("Mul", product, steps / 127), peak), bias)


def _norm(g: Graph, norm: nn.Module, x: str) -> str:
    if not isinstance(norm, nn.LayerNorm):
        return x
    return g("LayerNormalization", x, _array(norm.weight), _array(norm.bias), epsilon=norm.eps)


def _windows(g: Graph, x: str, width: int, stride: int) -> str:
    """(T, ...) to (T', width, ...), where T' may be 0."""
    end = g("Squeeze", g("Mul", _count_windows(g, x, width, stride), [stride]))
    return g("Gather", x, g("Add", g("Unsqueeze", g("Range", 0, end, stride), [1]), np.arange(width)))


def _count_windows(g: Graph, x: str, width: int, stride: int) -> str:
    return g("Div", g("Max", g("Sub", _length(g, x), [width - stride]), [0]), [stride])


def _length(g: Graph, x: str) -> str:
    return g("Shape", x, end=1)


def _layers(model: AcousticModel) -> list[LSTMP]:
    return [layer for layer in model.layers if isinstance(layer, LSTMP)]


def _array(tensor: Tensor | None) -> Any:
    assert tensor is not None
    return tensor.detach().numpy()
