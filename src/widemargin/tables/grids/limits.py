"""How much input is accepted. Each limit is far above real use, and guards against a runaway."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InputLimits:
    whole_bytes: int = 1 << 30  # of a file that is read whole, after decompression
    whole_cells: int = 200_000_000  # of a Parquet file that is read whole
    sheet_cells: int = 50_000_000  # between the corners of a sheet
    line_length: int = 1 << 24  # characters
    columns: int = 100_000
    libsvm_index: int = 100_000_000
    classes: int = 1000  # every pair of classes has its own SVM


LIMITS = InputLimits()

# What one chunk holds at most. Either bound ends it.
CHUNK_CELLS = 500_000
CHUNK_CHARACTERS = 1 << 23


def check_width(name: str, columns: int) -> None:
    if columns > LIMITS.columns:
        raise ValueError(f"{name} has more than the limit of {LIMITS.columns:,} columns.")


def check_cells(name: str, cells: int) -> None:
    if cells > LIMITS.whole_cells:
        raise ValueError(f"{name} holds more than the limit of {LIMITS.whole_cells:,} cells.")


def check_size(name: str, size: int) -> None:
    if size > LIMITS.whole_bytes:
        raise ValueError(f"{name} holds more than the limit of {LIMITS.whole_bytes:,} bytes.")
