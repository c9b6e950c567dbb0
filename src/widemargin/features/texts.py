"""Free text as the TF-IDF of its words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.transform import FEW_ROWS, Learnt, Transform
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.tables.parsing.columns import Column

_MOST_TERMS = 200_000


@dataclass(frozen=True, eq=False)
class TextTransform(Transform):
    """(1 + log count) * idf for each term of `terms.terms_of`; then each row has length 1."""

    TAG = KIND = "text"
    terms: str  # one a line, which is far smaller to save than a list
    idf: NDArray[np.float64]

    def __post_init__(self) -> None:
        require(self.terms.count("\n") + 1 == len(self.idf), "a text's terms and weights differ")

    @property
    def width(self) -> int:
        return len(self.idf)

    def feature_names(self) -> list[str]:
        return [f"{self.column}: {term}" for term in self.terms.split("\n")]

    def apply(self, column: Column) -> sp.csr_matrix:
        assert column.texts is not None
        terms, counts = column.texts.counts
        known = pa.array(self.terms.split("\n"), pa.string())
        features = pc.index_in(terms, known).fill_null(-1).to_numpy()
        rows = counts[column.values].tocoo()
        kept = features[rows.col] >= 0
        places = features[rows.col[kept]]
        weights = (1 + np.log(rows.data[kept])) * self.idf[places]
        shape = len(column.values), self.width
        from sklearn.preprocessing import normalize  # slow to import

        return sp.csr_matrix(normalize(sp.csr_matrix((weights, (rows.row[kept], places)), shape)))

    def restore(self, block: Matrix) -> Array:
        """The known words, in no order."""
        terms, rows = np.array(self.terms.split("\n"), object), sp.csr_array(block)
        present = np.split(terms[rows.indices], rows.indptr[1:-1])
        return np.array([" ".join(t for t in row if " " not in t) for row in present], object)


def learn_text(column: Column) -> Learnt:
    assert column.texts is not None
    terms, counts = column.texts.counts
    rows = len(column.values)
    frequency = np.bincount(counts[column.values].indices, minlength=len(terms))
    kept = np.flatnonzero(frequency >= (1 if rows < FEW_ROWS else 2))
    kept = np.sort(kept[np.argsort(-frequency[kept], kind="stable")[:_MOST_TERMS]])
    if not len(kept):
        return None, "no word comes twice"
    idf = 1 + np.log((1 + rows) / (1 + frequency[kept]))
    transform = TextTransform(column.name, "\n".join(terms.take(kept).to_pylist()), idf)
    return transform, f"TF-IDF of {len(kept):,} words and pairs of words"
