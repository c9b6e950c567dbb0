"""Fitted models as ONNX graphs. Only `formats.export` imports this, and only when asked to."""
