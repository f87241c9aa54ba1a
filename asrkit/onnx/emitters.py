"""An emitter for each kind of module: it adds the module's nodes to a graph, for one utterance."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from asrkit.audio.fbank import PREEMPHASIS, Fbank
from asrkit.errors import UserError
from asrkit.models.frontend import ConvFrontend, SpliceFrontend
from asrkit.models.lstmp import LSTMP
from asrkit.onnx.builder import Graph
from asrkit.onnx.pieces import affine, array, windows


def emit(g: Graph, module: nn.Module, *inputs: Any) -> Any:
    return _emitter(module)(g, module, *inputs)


def state_shapes(layer: Any) -> list[tuple[int, int]]:
    _emitter(layer)
    return [(layer.delay, layer.cell_dim), (layer.delay, layer.recurrent_dim)]


def _emitter(module: nn.Module) -> Callable[..., Any]:
    """By the exact type, as a subclass may compute something else."""
    if type(module) not in EMITTERS:
        raise UserError(
            f"a model with a {type(module).__name__} module cannot be exported; train an LSTMP model"
        )
    return EMITTERS[type(module)]


def _fbank(g: Graph, fbank: Fbank, samples: str) -> str:
    """(N,) to (T, bins). DC removal, pre-emphasis, the window and the DFT are one matrix.

    The runtime folds that matrix into a constant on loading; stored, it would rival the weights in size.
    """
    size, window = fbank.fft_size, array(fbank.window)
    wave = np.cos(2 * np.pi * np.arange(size) / size)
    frequencies = np.tile(np.arange(size // 2), 2)  # no mel filter reaches the Nyquist frequency
    phases = np.repeat([0, size // 4], size // 2)  # cosines, then sines
    angles = g("Add", g("Mul", np.arange(fbank.length)[:, None], frequencies), phases)
    own, following = (g("Gather", wave, g("Mod", x, size)) for x in (angles, g("Add", angles, frequencies)))
    emphasis = PREEMPHASIS * np.append(window[1:], 0)  # the first sample's special case meets a window of 0
    basis = g("Sub", g("Mul", own, window[:, None]), g("Mul", following, emphasis[:, None]))
    basis = g("Sub", basis, g("ReduceMean", basis, axes=[0]))

    parts = g("MatMul", windows(g, samples, fbank.length, fbank.shift), basis)
    power = g("Add", *g("Split", g("Mul", parts, parts), axis=1, outputs=2))
    mel = g("MatMul", power, array(fbank.mel)[: size // 2])
    return g("Log", g("Max", mel, np.finfo(np.float32).eps))


def _conv_frontend(g: Graph, frontend: ConvFrontend, frames: str) -> str:
    x = g("Unsqueeze", frames, [0, 1])
    for conv in (frontend.first, frontend.second):
        x = g("Conv", x, array(conv.weight), array(conv.bias), strides=conv.stride, pads=conv.padding * 2)
        x = g("Relu", g("MaxPool", x, kernel_shape=[1, 2], strides=[1, 2]))
    x = windows(g, g("Flatten", g("Transpose", x, perm=[2, 0, 3, 1])), frontend.taps, 1)
    return emit(g, frontend.linear, g("Flatten", x))


def _splice_frontend(g: Graph, frontend: SpliceFrontend, frames: str) -> str:
    return g("Flatten", windows(g, frames, sum(frontend.context) + 1, frontend.subsampling))


def _linear(g: Graph, linear: nn.Linear, x: str) -> str:
    return affine(g, x, array(linear.weight), array(linear.bias))


def _layer_norm(g: Graph, norm: nn.LayerNorm, x: str) -> str:
    return g("LayerNormalization", x, array(norm.weight), array(norm.bias), epsilon=norm.eps)


def _lstmp(g: Graph, layer: LSTMP, x: str, state: list[Any]) -> list[str]:
    """(T, D) to (T, directions * P), and the forward direction's next state."""
    halves = [_direction(g, layer, direction, x, state) for direction in range(layer.directions)]
    return [g("Concat", *(half[0] for half in halves), axis=1), *halves[0][1:]]


def _direction(g: Graph, layer: LSTMP, direction: int, x: str, state: list[Any]) -> list[str]:
    """One direction: (T, D) to (T, P), and the last `delay` cells and recurrent outputs.

    Each node in the loop costs about as much as its arithmetic, so constant factors go into the weights.
    """
    w_input, w_recurrent, bias, peepholes, w_projection, b_projection = (
        array(weight[direction]) for weight in layer.weights
    )
    cells, fed_back, decay = layer.cell_dim, layer.recurrent_dim, layer.decay
    keep_i, keep_f, keep_o = array(layer.gate_keep)
    w_projection = keep_o * w_projection

    s = g.subgraph()
    queues = [s.input([layer.delay, size]) for size in (cells, fed_back)]
    split = [s("Split", queue, [1, layer.delay - 1], outputs=2) for queue in queues if layer.delay > 1]
    cell, recurrent = [oldest for oldest, _ in split] or queues
    gates = affine(s, recurrent, decay * w_recurrent, s.input([4 * cells]), one_row=True)
    a_if, a_g, a_o = s("Split", s("Reshape", gates, [4, cells]), [2, 1, 1], outputs=3)
    i_f = s("Sigmoid", s("Add", a_if, s("Mul", cell, decay * peepholes[:2])))
    terms = s("Mul", i_f, s("Concat", s("Tanh", a_g), cell, axis=0))
    cell = s("MatMul", [[keep_i, keep_f * decay]], terms)
    gated = s("Mul", s("Sigmoid", s("Add", a_o, s("Mul", cell, peepholes[2]))), s("Tanh", cell))
    recurrent = affine(s, gated, w_projection[:fed_back], b_projection[:fed_back], one_row=True)
    newest = [cell, recurrent]
    queues = [s("Concat", rest, new, axis=0) for (_, rest), new in zip(split, newest, strict=False)] or newest

    *finals, gated = g(
        "Scan",
        *state,
        affine(g, x, w_input, bias),
        body=s.build([*queues, gated]),
        num_scan_inputs=1,
        scan_input_directions=[direction],
        scan_output_directions=[direction],
        outputs=3,
    )
    return [affine(g, g("Flatten", gated), w_projection, b_projection), *finals]


EMITTERS: dict[type, Callable[..., Any]] = {
    Fbank: _fbank,
    ConvFrontend: _conv_frontend,
    SpliceFrontend: _splice_frontend,
    LSTMP: _lstmp,
    nn.Linear: _linear,
    nn.LayerNorm: _layer_norm,
    nn.Identity: lambda g, module, x: x,
}
