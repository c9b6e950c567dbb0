"""Whether a later LIBSVM file counts its features from 0 or from 1.

An index 0 does not settle it: a rare first feature may be absent from either file. So the model
remembers how often a few indices were used, and the later file is compared with that both ways.
"""

import numpy as np

from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.libsvm_text import LibsvmRows

_MOST_STEPS = 32
_CLEARLY = 3  # times as near


def index_use(rows: LibsvmRows) -> tuple[tuple[int, ...], ...]:
    """Where the use changes most from one index to the next, as `Schema` keeps it."""
    shares = _shares(rows)
    edges = sorted({*shares, *(index + 1 for index in shares)})
    edges.sort(key=lambda index: -abs(shares.get(index, 0) - shares.get(index - 1, 0)))
    indices = sorted({index - back for index in edges[:_MOST_STEPS] for back in (0, 1)})
    return tuple((index, shares.get(index, 0)) for index in indices)


def first_index_of(rows: LibsvmRows, schema: Schema) -> int:
    """The index in `rows` of the model's first feature."""
    trained = schema.first_index
    if trained is None:
        return rows.first_index
    # A model that does not remember is taken to have had its first and last features in each row.
    stop = trained + schema.width
    use = schema.index_use or ((trained - 1, 0), (trained, 1000), (stop - 1, 1000), (stop, 0))
    shares = _shares(rows)
    same, other = (
        sum((shares.get(index - trained + first, 0) - share) ** 2 for index, share in use)
        for first in (trained, 1 - trained)
    )
    has_zero, is_past_the_end = rows.first_index == 0, rows.X.shape[1] > stop
    # One row of a sparse file can look shifted by chance, so it must also lie out of bounds.
    is_borne_out = (has_zero if trained else is_past_the_end) or len(rows.labels) >= 30
    if _CLEARLY * other < same and is_borne_out and (trained or not has_zero):
        return 1 - trained
    if trained and has_zero and _CLEARLY * same >= other:
        row = int(rows.X.indptr.searchsorted(np.argmin(rows.X.indices), "right")) - 1
        raise rows.error(
            row,
            "there is an index 0, but the training file's indices counted from 1. Write both "
            "files the same way, as scikit-learn's dump_svmlight_file does with zero_based=False",
        )
    return trained


def _shares(rows: LibsvmRows) -> dict[int, int]:
    """How many rows in a thousand have each index, for those that have any."""
    indices, counts = np.unique(rows.X.indices[:10_000_000], return_counts=True)
    height = min(int(rows.X.indptr.searchsorted(10_000_000)), len(rows.labels))
    shares = 1000 * counts // height
    return dict(zip(indices[shares > 0].tolist(), shares[shares > 0].tolist(), strict=True))
