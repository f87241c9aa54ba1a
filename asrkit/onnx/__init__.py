"""Writing a model as an ONNX graph."""
