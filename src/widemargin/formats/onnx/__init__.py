"""Fitted models as ONNX graphs. Only `formats.export` imports this, and only when asked to.

The graph uses plain operators in float64, because ONNX's own `SVMClassifier` holds its parameters
in float32. It loops over blocks of rows, so its work space does not grow with the batch: each step
says how wide its values are (`Graph.holds`), and the widest sets the size of a block.

ONNX Runtime lacks float64 versions of some operators, and older releases lack more. After using a
new one, run the tests with the oldest release that pyproject.toml allows.
"""
