"""Whether a kernel matrix that the user supplies makes the problem convex."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from widemargin.backends.gram import Gram
from widemargin.native.threads import single_threaded_blas

MOST_PROVED = 2000  # rows; the proof's cost grows with their cube, and would dwarf a larger fit's
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 1e-5, 1e-10  # of the largest entry, in an eigenvalue


def is_proved_definite(gram: Gram, *, balanced: bool = True) -> bool:
    """Whether the matrix is positive semi-definite, to rounding, on vectors that sum to zero.

    Unless `balanced`, it must be so on all vectors.
    No sample can show that, so it takes a Cholesky factor of the whole.
    """
    size = len(gram.index)
    K = gram.block(np.arange(size))[:, :size]
    means, largest = K.mean(axis=1) * balanced, max(K.max(), -K.min(), 1e-300)
    sample = K[:: 1 + size // 8]
    is_single = largest < 1e38 and (sample == sample.astype(np.float32)).all()
    centred = K - means
    centred -= (means - means.mean())[:, None]
    centred.flat[:: size + 1] += largest * (_SINGLE_ROUNDING if is_single else _DOUBLE_ROUNDING)
    with single_threaded_blas():
        return bool(dpotrf(centred.T, overwrite_a=True, clean=False)[1] == 0)
