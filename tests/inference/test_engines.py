from functools import cache
from itertools import pairwise

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.inference.engine import OnnxEngine
from asrkit.inference.torch_engine import TorchEngine
from asrkit.onnx.graph import build_graph
from asrkit.store.model_folder import ModelFolder

FORWARD = {"bidirectional": False, "normalization": "global"}
PAPER = {"bidirectional": False, "frontend": "splice", "residual": False, "layers": 3, "delays": [1, 2, 3]}
STREAMING = {
    "streaming": FORWARD | {"lookahead": 7},
    "delays": FORWARD | PAPER | {"decay": 0.8},
    "telephone": FORWARD | {"sample_rate": 8000, "subsampling": 4, "lookahead": 0, "delays": [2, 1]},
    "sparse": FORWARD | {"frontend": "splice", "subsampling": 5, "sample_rate": 22050},
}
MODELS = STREAMING | {
    "blstmp": {},
    "paper": PAPER,
    "bidirectional_delays": {"delays": [3, 2], "decay": 0.9, "peepholes": False, "frontend": "splice"},
}
NOISE = (np.random.default_rng(0).normal(0.01, 0.05, 12000) * np.hanning(12000)).astype(np.float32)


@pytest.fixture(scope="module")
def engines(make_model):
    @cache
    def engines(name):
        folder = make_model(**MODELS[name])
        found = {"torch": (original := TorchEngine(ModelFolder(folder)))}
        for kind in ("float", "int8"):
            graph = build_graph(original.fbank, original.model, kind == "int8")
            onnx.checker.check_model(graph, full_check=True)
            onnx.save(graph, folder / f"{kind}.onnx")
            found[kind] = OnnxEngine(folder / f"{kind}.onnx")
        return found

    return engines


def as_in_training(engine, samples):
    features = engine.fbank(torch.from_numpy(samples))
    log_probs, lengths = engine.model(features[None], torch.tensor([len(features)]))
    return log_probs[0, : lengths[0]].detach().numpy()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("length", [0, 199, 399, 400, 880, 12000])
def test_every_engine_computes_the_trained_model(engines, name, length):
    samples = NOISE[:length]
    expected = as_in_training(engines(name)["torch"], samples)
    for kind, tolerance in {"torch": 1e-4, "float": 1e-3, "int8": 0.3}.items():
        np.testing.assert_allclose(engines(name)[kind](samples)[0], expected, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", STREAMING)
@pytest.mark.parametrize("kind", ["torch", "float", "int8"])
@settings(derandomize=True, max_examples=15, deadline=None)
@given(cuts=st.lists(st.integers(0, len(NOISE)), min_size=1, max_size=25))
def test_any_chunking_gives_the_offline_log_probs(engines, name, kind, cuts):
    engine, state, parts = engines(name)[kind], None, []
    chunks = list(pairwise([0, *sorted(cuts)]))
    for index, (start, end) in enumerate(chunks, 1):
        part, state = engine(NOISE[start:end], state, last=index == len(chunks))
        parts.append(part)
    np.testing.assert_allclose(np.concatenate(parts), engine(NOISE[: max(cuts)])[0], atol=1e-4, strict=True)


def test_the_streaming_model_looks_260_ms_ahead(engines):
    needed = 400 + 26 * 160  # the first window, and 26 more frames
    for engine in engines("streaming").values():
        assert [len(engine(NOISE[:length], last=False)[0]) for length in (needed - 1, needed)] == [0, 1]


@pytest.mark.parametrize("most_in_float", [0, 10**6])
def test_int8_stores_every_matrix_in_bytes_however_the_time_loops_compute(
    engines, most_in_float, monkeypatch
):
    def in_bytes(graph):
        inner = (in_bytes(attribute.g) for node in graph.node for attribute in node.attribute)
        return sum(inner) + sum(each.data_type == each.INT8 for each in graph.initializer)

    monkeypatch.setattr("asrkit.onnx.pieces.FLOAT_WEIGHTS", most_in_float)
    original = engines("blstmp")["torch"]
    graph = build_graph(original.fbank, original.model, int8=True)
    assert in_bytes(graph.graph) == 2 + 2 * 2 * 4
    assert OnnxEngine(graph.SerializeToString())(NOISE)[0] == pytest.approx(original(NOISE)[0], abs=0.3)


@pytest.mark.parametrize("model", [{"cell": "gru"}, {"cell": "lstm", **FORWARD}])
def test_baselines_run_offline(make_model, model):
    engine = TorchEngine(ModelFolder(make_model(**model)))
    np.testing.assert_allclose(engine(NOISE)[0], as_in_training(engine, NOISE), atol=1e-5)


@pytest.mark.parametrize("place", ["frontend", "norms.0", "output"])
def test_an_unknown_kind_of_module_is_refused_even_if_it_is_a_subclass(make_model, place):
    engine = TorchEngine(ModelFolder(make_model()))
    module = engine.model.get_submodule(place)
    module.__class__ = type("Mine", (type(module),), {})
    with pytest.raises(UserError, match="Mine module"):
        build_graph(engine.fbank, engine.model, False)
