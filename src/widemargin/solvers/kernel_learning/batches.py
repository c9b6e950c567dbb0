"""One term of a kernel among the rows of a batch, and its slopes. All is in float32.

Z has a row for each feature, numbers first and then category codes, and a column for each row of
the batch. It is padded to whole panels, and so are the matrices.
"""

import numpy as np
from scipy.linalg.lapack import spotrf, spotri

from widemargin.kernels.exponential import exponential
from widemargin.kernels.terms import L1, add_feature
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.simd import at, fma, full, load_panel, panel_lanes, store, total, where


@compiled
def fill_term(Z: Array, mismatches: Array, inner: int, amplitude: float, out: Array) -> None:
    """out[i, k] = amplitude * exp(-distance(i, k)), for as many i as `out` has rows."""
    size, last = Z.shape[1], len(out) - 1
    for i in range(0, len(out), 4):  # four rows share each load
        b, c, d = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for k in range(0, size, panel_lanes(Z)):
            to_a = to_b = to_c = to_d = full(load_panel(Z, k), 0)
            for j in range(len(Z)):
                z, mismatch = load_panel(Z, j * size + k), at(mismatches, j)
                to_a = add_feature(z, at(Z, j * size + i), mismatch, to_a, inner)
                to_b = add_feature(z, at(Z, j * size + b), mismatch, to_b, inner)
                to_c = add_feature(z, at(Z, j * size + c), mismatch, to_c, inner)
                to_d = add_feature(z, at(Z, j * size + d), mismatch, to_d, inner)
            store(out, i * size + k, exponential(to_a, 1.0) * amplitude)
            store(out, b * size + k, exponential(to_b, 1.0) * amplitude)
            store(out, c * size + k, exponential(to_c, 1.0) * amplitude)
            store(out, d * size + k, exponential(to_d, 1.0) * amplitude)


@compiled
def distance_slopes(Z: Array, numbers: int, inner: int, G: Array) -> Array:
    """For each feature j and row i, the sum over rows k of G[i, k] times a slope.

    For a number it is that of |Z[j, i] - Z[j, k]|**inner in Z[j, i]. For a code it is `inner`
    where the two differ.
    """
    size, step, out = Z.shape[1], panel_lanes(Z), np.empty((len(Z), len(G)), np.float32)
    for i in range(len(G)):
        for j in range(len(Z)):
            x, sums = at(Z, j * size + i), full(load_panel(Z, 0), 0)
            if j >= numbers:
                for k in range(0, size, step):
                    differs = load_panel(Z, j * size + k) != x
                    sums = sums + where(differs, load_panel(G, i * size + k), 0)
            elif inner == L1:
                for k in range(0, size, step):
                    z, g = load_panel(Z, j * size + k), load_panel(G, i * size + k)
                    sums = sums + (where(x > z, g, 0) - where(z > x, g, 0))
            else:
                for k in range(0, size, step):
                    difference = x - load_panel(Z, j * size + k)
                    sums = fma(difference, load_panel(G, i * size + k), sums)
            out[j, i] = total(sums) * inner
    return out


@compiled
def warped(positions: Array, lengths: Array, size: int) -> Array:
    """Z, padded to `size`. A number becomes the total length of the bins below its position."""
    Z = np.zeros((len(positions), size), np.float32)
    for j in range(len(positions)):
        if j >= len(lengths):
            for i in range(positions.shape[1]):
                Z[j, i] = positions[j, i]
            continue
        below = np.zeros(lengths.shape[1])
        for b in range(1, len(below)):
            below[b] = below[b - 1] + lengths[j, b - 1]
        for i in range(positions.shape[1]):
            b = min(int(positions[j, i]), len(below) - 1)
            Z[j, i] = below[b] + (positions[j, i] - b) * lengths[j, b]
    return Z


def inverse(K: Array, noise: Array | float) -> Array:
    """Of K + diag(noise), with more noise if rounding has left that indefinite."""
    for _ in range(40):
        A = np.array(K)
        A.flat[:: len(A) + 1] += noise
        root, failed = spotrf(A.T, lower=True, overwrite_a=True)
        if not failed:
            lower = spotri(root, lower=True, overwrite_c=True)[0]
            A = lower + lower.T
            A.flat[:: len(A) + 1] /= 2
            return np.asarray(A)
        noise = 2 * noise + 1e-7 * K.diagonal()
    raise ValueError("The kernel could not be learnt, as its values are not finite.")
