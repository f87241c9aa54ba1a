"""Writing ONNX graphs as Python expressions."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


class Graph:
    """Values are names. Any other input to a node becomes a constant, with floats as float32."""

    def __init__(self, int8: bool, names: Iterator[int] | None = None) -> None:
        self.int8 = int8  # whether matrices are quantised
        self._names = names or count()  # shared with subgraphs, which see the names of their parents
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def __call__(self, op: str, *inputs: Any, outputs: int | None = None, **attributes: Any) -> Any:
        """Add a node. Return its result, or a list of them if their number is given."""
        results = [self._name() for _ in range(outputs or 1)]
        self._nodes.append(helper.make_node(op, [self._value(x) for x in inputs], results, **attributes))
        return results if outputs else results[0]

    def subgraph(self) -> "Graph":
        return Graph(self.int8, self._names)

    def input(self, shape: list[Any], name: str | None = None, kind: int = FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name or self._name(), kind, shape))
        return self._inputs[-1].name

    def flag(self, name: str) -> str:
        """Whether the caller gives an optional input of this name."""
        kind = helper.make_optional_type_proto(helper.make_tensor_type_proto(BOOL, []))
        self._inputs.append(helper.make_value_info(name, kind))
        return self("OptionalHasElement", name)

    def build(self, outputs: list[str], declared: dict[str, list[Any]] | None = None) -> onnx.GraphProto:
        """The finished graph. `declared` gives the outputs public names and shapes."""
        if declared:
            for value, name in zip(outputs, declared, strict=True):
                self._nodes.append(helper.make_node("Identity", [value], [name]))
        shapes = declared or dict.fromkeys(outputs)
        infos = [helper.make_tensor_value_info(name, FLOAT, shape) for name, shape in shapes.items()]
        return helper.make_graph(self._nodes, self._name(), self._inputs, infos, self._constants)

    def _name(self) -> str:
        return f"v{next(self._names)}"

    def _value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, self._name()))
        return self._constants[-1].name
