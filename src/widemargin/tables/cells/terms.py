"""Free text as counts of its terms: words, signs, and pairs of neighbours."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from widemargin.native.once import cached_property

# Saved models depend on these rules, so a change needs a new kind of transform.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: a word a character
_MARKS = "\u0300-\u036f\u0610-\u065f\u0900-\u0963\u0970-\u0dff"  # parts of words that \w omits
IN_A_WORD, BETWEEN_WORDS = rf"[^\W{UNSPACED}]|[{_MARKS}]", r"\s.,"
LONG_NUMBER = 3  # digits; of a price or a phone number, only the length recurs
_TOKEN = re.compile(f"(?:{IN_A_WORD})+|[^{BETWEEN_WORDS}]")
_LONG_NUMBER = re.compile(rf"\d{{{LONG_NUMBER},}}")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def terms_of(text: str) -> list[str]:
    words = _TOKEN.findall(_LONG_NUMBER.sub(lambda digits: "0" * len(digits[0]), folded(text)))
    return words + list(map(" ".join, pairwise(words)))


class Texts:
    """A column's different texts. All its folds share this, so each text is split only once."""

    def __init__(self, levels: Sequence[str]) -> None:
        self.levels = list(levels)

    @cached_property
    def counts(self) -> tuple[pa.Array, sp.csr_matrix]:
        """The terms in order, and how often each text has each. A last, empty row is for gaps."""
        texts = [*self.levels, ""]
        if not any(map(terms_of, texts)):
            return pa.array([], pa.string()), sp.csr_matrix(np.empty((len(texts), 0)))
        from sklearn.feature_extraction.text import CountVectorizer  # slow to import

        counter = CountVectorizer(analyzer=terms_of, dtype=np.int32)
        counts = sp.csr_matrix(counter.fit_transform(texts))
        return pa.array(counter.get_feature_names_out(), pa.string()), counts
