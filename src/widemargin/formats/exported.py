"""What `export` reports."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Exported:
    """The file that was written and, for ONNX, how it did in ONNX Runtime.

    Attributes
    ----------
    path, format, size
        The size is in bytes.
    inputs, outputs : dict
        In the graph's order, each name with its type and shape, such as "float32[rows, 4]".
    rows : int
        How many sample rows were tried.
    difference, relative_difference : float or None
        The largest difference from the model's scores or predictions, and that over their range.
    probability_difference : float or None
        The largest difference in a probability.
    changed_labels : int or None
        How many of the rows got another label.
    """

    path: Path
    format: str
    size: int
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    difference: float | None = None
    relative_difference: float | None = None
    probability_difference: float | None = None
    changed_labels: int | None = None
