"""Exact Shapley values of the polynomial kernel, at a cost that is linear in the players.

For a vector s, a row x and a background row z, a coalition is worth (c + sum of its u[j])**p,
where c = gamma s.z + coef0 and u[j] is player j's part of gamma s.(x - z). That is p! times the
coefficient of h**p in a product, exp(h c) times each exp(h u[j]). So, as for the RBF kernel,

    value[j] = p! [h**p] integral over t in [0, 1] of M(h) g(h u[j])

    M(h) = exp(h c + sum over j of L(h u[j])),   L(y) = log(1 + t (e**y - 1)),   g = dL / dt

M needs only the power sums of u, and each value is then one polynomial in u[j].
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import factorial, roots_legendre

from widemargin.insight.shapley.differences import LANES, RowDifferences, transpose
from widemargin.native.jit import compiled, inlined
from widemargin.native.memory import Array
from widemargin.native.rows import Rows
from widemargin.native.simd import Lanes, at, fma, full, load, store, zeros

HIGHEST_DEGREE = 12  # the series cancel, and lose about p! / pi**p units of rounding


class PowerSeries(NamedTuple):
    """Coefficients by power of y, with a row for each node t."""

    slopes: Array  # of y dL / dy
    gains: Array  # of g, times p! and the node's weight


@functools.cache
def series(degree: int) -> PowerSeries:
    nodes, weights = roots_legendre(max(math.ceil(degree / 2), 1))
    t, powers = (nodes[:, None] + 1) / 2, np.arange(degree + 1)
    growth = (powers > 0) / factorial(powers)  # e**y - 1

    def divided(numerator: Array) -> Array:
        """By 1 + t (e**y - 1)."""
        quotient = np.zeros((len(t), degree + 1)) + numerator
        for k in powers[1:]:
            quotient[:, k] -= t[:, 0] * (quotient[:, :k] @ growth[k:0:-1])
        return quotient

    gains = divided(growth) * weights[:, None] * math.factorial(degree) / 2
    return PowerSeries(divided(t * powers * growth), gains)


@inlined
def _steps(pairs: RowDifferences, pair: int, tile: Array, steps: Array) -> Lanes:
    """Store each player's u, and give gamma s.z. The tile holds gamma s."""
    dot, place = zeros(tile), pair * pairs.room
    for agreeing in range(pairs.first_agreeing[pair], place + pairs.room):
        dot = fma(load(tile, at(pairs.columns, agreeing) * LANES), at(pairs.own, agreeing), dot)
    for slot in range(pairs.player_counts[pair]):
        step = zeros(tile)
        while place < at(pairs.ends, pair * pairs.room + slot):
            s, z = load(tile, at(pairs.columns, place) * LANES), at(pairs.other, place)
            step, dot, place = fma(s, at(pairs.own, place) - z, step), fma(s, z, dot), place + 1
        store(steps, slot * LANES, step)
    return dot


@inlined
def _polynomial(
    c: Lanes, terms: PowerSeries, power_sums: Array, moments: Array, out: Array
) -> None:
    """The coefficients that turn a player's u into its value. `moments` holds those of M."""
    degree = terms.gains.shape[1] - 1
    out[:] = 0.0
    store(moments, 0, full(c, 1))
    for node in range(len(terms.gains)):
        for n in range(1, degree):  # from M' = M (log M)'
            moment = c * load(moments, (n - 1) * LANES)
            for k in range(1, n + 1):
                slope = load(power_sums, k * LANES) * terms.slopes[node, k]
                moment = fma(slope, load(moments, (n - k) * LANES), moment)
            store(moments, n * LANES, moment * (1 / n))
        for k in range(1, degree + 1):
            moment = load(moments, (degree - k) * LANES)
            store(out, k * LANES, fma(moment, terms.gains[node, k], load(out, k * LANES)))


@compiled
def add_polynomial(
    pairs: RowDifferences,
    vectors: Rows,
    first: int,
    weights: Array,
    gamma: float,
    coef0: float,
    terms: PowerSeries,
    tile: Array,
    steps: Array,
    by_power: Array,
    sums: Array,
) -> None:
    """As `add_product`. `by_power` has three rows, with a register for each power."""
    degree = terms.gains.shape[1] - 1
    power_sums, moments, coefficients = by_power[0], by_power[1], by_power[2]
    for offset in range(0, len(weights), LANES):
        transpose(vectors, first + offset, gamma, tile)
        for pair in range(len(pairs.player_counts)):
            c, count = _steps(pairs, pair, tile, steps) + coef0, pairs.player_counts[pair]
            power_sums[:] = 0.0
            for slot in range(count):
                power = u = load(steps, slot * LANES)
                for k in range(1, degree):
                    store(power_sums, k * LANES, load(power_sums, k * LANES) + power)
                    power = power * u
            _polynomial(c, terms, power_sums, moments, coefficients)
            for slot in range(count):
                u, value = load(steps, slot * LANES), zeros(tile)
                for k in range(degree, 0, -1):
                    value = (value + load(coefficients, k * LANES)) * u
                place = at(pairs.players, pair * pairs.room + slot) * LANES
                store(sums, place, fma(value, load(weights, offset), load(sums, place)))
        if len(vectors.starts):
            transpose(vectors, first + offset, 0.0, tile)
