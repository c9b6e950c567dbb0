"""svm-scale."""

import sys
from pathlib import Path

import numpy as np

from widemargin.cli.console import note
from widemargin.cli.libsvm.files import check_output, data_file, reading
from widemargin.cli.libsvm.flags import Given, stop
from widemargin.formats.libsvm.ranges import Ranges
from widemargin.formats.recognising import FileKind

_CANNOT_OPEN = "can't open file"


def run(given: Given, data: Path) -> None:
    wanted, save, restore = (given["l"], given["u"]), given["s"], given["r"]
    if any(lower >= upper for lower, upper in (wanted, given["y"] or wanted)):
        stop("inconsistent lower/upper specification")
    if save and restore:
        stop("cannot use -r and -s simultaneously")
    check_output(save, FileKind.LIBSVM_RANGES, _CANNOT_OPEN, data, restore, force=given["force"])
    with reading(data, _CANNOT_OPEN):
        rows = data_file(data).whole()
    if rows.first_index == 0:
        note("WARNING: minimal feature index is 0, but indices should start from 1")
    ranges = Ranges.of(rows, wanted, given["y"])
    if save:
        ranges.write(save)
    if restore:
        ranges = _restored(ranges, restore, data)
    written = 0
    for line in ranges.scaled_lines(rows):
        sys.stdout.buffer.write(line.encode())
        written += line.count(":")
    sys.stdout.buffer.flush()
    if written > rows.X.nnz:
        note(
            f"WARNING: original #nonzeros {rows.X.nnz}\n       > new      #nonzeros {written}\n"
            "-l 0 keeps sparse data sparse, if none of its values is negative."
        )


def _restored(own: Ranges, path: Path, data: Path) -> Ranges:
    """The saved ranges, with the data's own for index 0 and the labels if the file has none."""
    with reading(path, _CANNOT_OPEN, malformed="ERROR: failed to read scaling parameters"):
        saved = Ranges.read(path)
    zero = own.indices == 0
    for index in np.setdiff1d(own.indices[~zero], saved.indices).tolist():
        note(
            f"WARNING: feature index {index} appeared in file {data} was not seen in the scaling "
            f"factor file {path}. The feature is scaled to 0."
        )
    indices, least, greatest = (
        np.concatenate([getattr(own, name)[zero], getattr(saved, name)])
        for name in ("indices", "least", "greatest")
    )
    return Ranges(saved.wanted, indices, least, greatest, saved.labels or own.labels)
