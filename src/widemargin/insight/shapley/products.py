"""Exact Shapley values of exp(-gamma * distance), which is a product with a factor for each player.

For a vector s, a row x and a background row z, let a[j] and b[j] be player j's factors of k(s, x)
and k(s, z). Then

    value[j] = (a[j] - b[j]) * integral over t in [0, 1] of the product over l != j of
               (t a[l] + (1 - t) b[l])

The integrand is a polynomial, which Gauss-Legendre quadrature integrates. Each player's larger
factor is taken out first, so that no term of the product can underflow to zero.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from widemargin.insight.shapley.differences import LANES, RowDifferences, transpose
from widemargin.kernels.exponential import exponential
from widemargin.kernels.terms import add_difference, add_feature
from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array
from widemargin.native.rows import Rows
from widemargin.native.simd import (
    Lanes,
    absolute,
    at,
    fma,
    full,
    largest,
    load,
    store,
    where,
    zeros,
)

_TOLERANCE = 1e-15  # of an integral, beside the kernel's largest value, which is 1
_NEGLIGIBLE = 1e-30
_AT_ONCE = 4  # nodes


class Quadratures(NamedTuple):
    """Rules of rising size on [0, 1]. Each is right to rounding within either of its two limits.

    With m players, n nodes are exact if m <= 2n, and Bernstein's ellipses bound the error by about
    exp(-2 n**2 / m). With a spread R = sum of |a - b|, the kth derivative is at most R**k, so the
    error is at most R**2n (n!)**4 / ((2n + 1) (2n)!**3).
    """

    starts: Array
    nodes: Array
    weights: Array
    most_players: Array
    most_spread: Array


def _most_players(nodes: int) -> int:
    return max(2 * nodes, nodes * nodes // 20)


def _most_spread(n: int) -> float:
    log_factor = 4 * math.lgamma(n + 1) - 3 * math.lgamma(2 * n + 1) - math.log(2 * n + 1)
    return math.exp((math.log(_TOLERANCE) - log_factor) / (2 * n))


@functools.lru_cache(maxsize=8)
def quadratures(players: int) -> Quadratures:
    sizes = [_AT_ONCE]
    while _most_players(sizes[-1]) < players:
        sizes.append(sizes[-1] + _AT_ONCE * (1 + sizes[-1] // 16))
    nodes, weights = np.hstack([roots_legendre(size) for size in sizes])
    limits = (np.array([*map(limit, sizes)]) for limit in (_most_players, _most_spread))
    return Quadratures(np.cumsum([0, *sizes]), (nodes + 1) / 2, weights / 2, *limits)


@inlined
def _factors(
    pairs: RowDifferences,
    pair: int,
    tile: Array,
    gamma: float,
    inner: int,
    mismatches: Array,
    work: Array,
) -> tuple[Lanes, Lanes, Lanes]:
    """Store each player's b, a - b and a zero for its integral.

    Gives the distance that was taken out, the spread, and the vectors' distances from the origin
    in the pair's columns.
    """
    distance = spread = length = zero = zeros(tile)
    place = base = pair * pairs.room
    for agreeing in range(pairs.first_agreeing[pair], base + pairs.room):
        column = at(pairs.columns, agreeing)
        s, mismatch = load(tile, column * LANES), at(mismatches, column)
        distance = add_feature(s, at(pairs.own, agreeing), mismatch, distance, inner)
        length = add_difference(s, length, inner)
    for slot in range(pairs.player_counts[pair]):
        to_own = to_other = zero
        while place < at(pairs.ends, base + slot):
            column = at(pairs.columns, place)
            s, mismatch = load(tile, column * LANES), at(mismatches, column)
            to_own = add_feature(s, at(pairs.own, place), mismatch, to_own, inner)
            to_other = add_feature(s, at(pairs.other, place), mismatch, to_other, inner)
            length, place = add_difference(s, length, inner), place + 1
        is_farther, excess = to_own > to_other, to_own - to_other
        smaller = exponential(absolute(excess), gamma)
        distance, spread = distance + where(is_farther, to_other, to_own), spread + (1 - smaller)
        store(work, 3 * slot * LANES, where(is_farther, 1, smaller))
        store(work, (3 * slot + 1) * LANES, where(is_farther, smaller - 1, 1 - smaller))
        store(work, (3 * slot + 2) * LANES, zero)
    return distance, spread, length


@helper
def _integrate(work: Array, count: int, rules: Quadratures, node: int) -> None:
    """Add four nodes' part of each player's integral. One division serves all four."""
    t, u, v, w = (
        rules.nodes[node],
        rules.nodes[node + 1],
        rules.nodes[node + 2],
        rules.nodes[node + 3],
    )
    zero, weights = zeros(work), rules.weights
    p, q = full(zero, weights[node]), full(zero, weights[node + 1])
    r, s = full(zero, weights[node + 2]), full(zero, weights[node + 3])
    for place in range(0, 3 * count * LANES, 3 * LANES):
        b, step = load(work, place), load(work, place + LANES)
        p, q = p * fma(step, t, b), q * fma(step, u, b)
        r, s = r * fma(step, v, b), s * fma(step, w, b)
    for place in range(0, 3 * count * LANES, 3 * LANES):
        b, step = load(work, place), load(work, place + LANES)
        e, f, g, h = fma(step, t, b), fma(step, u, b), fma(step, v, b), fma(step, w, b)
        left, right = e * f, g * h
        # p / e + q / f + r / g + s / h
        part = fma(fma(p, f, q * e), right, fma(r, h, s * g) * left) / (left * right)
        store(work, place + 2 * LANES, load(work, place + 2 * LANES) + part)


@helper
def _add_walk(work: Array, order: Array, scale: Lanes, sums: Array, stride: int) -> None:
    """Add each slot's step on the way from z to x in this order; and, from `stride`, in reverse."""
    ahead = behind = scale
    spare = len(work) // 5 * 3
    for k in range(len(order) - 1, -1, -1):
        place = 3 * at(order, k) * LANES
        b, step = load(work, place), load(work, place + LANES)
        store(work, spare + 2 * k * LANES, ahead * step)
        store(work, spare + (2 * k + 1) * LANES, behind * step)
        ahead, behind = ahead * b, behind * (b + step)
    ahead = behind = full(scale, 1)
    for k in range(len(order)):
        place, kept = at(order, k) * LANES, spare + 2 * k * LANES
        store(sums, place, fma(ahead, load(work, kept), load(sums, place)))
        back = stride + place
        store(sums, back, fma(behind, load(work, kept + LANES), load(sums, back)))
        b = load(work, 3 * place)
        ahead, behind = ahead * (b + load(work, 3 * place + LANES)), behind * b


@compiled
def add_product(
    pairs: RowDifferences,
    vectors: Rows,
    first: int,
    weights: Array,
    lengths: Array,
    gamma: float,
    inner: int,
    mismatches: Array,
    rules: Quadratures,
    orders: Array,
    tile: Array,
    work: Array,
    sums: Array,
) -> None:
    """Add the values of the vectors from `first` to `sums`, which has a register for each player.

    `weights` and the `lengths` start at that vector, and fill whole registers. If each pair has
    some `orders` of its slots, then it has its own sums, by slot: values, and two walks an order.
    """
    rounds, stride = orders.shape[1], orders.shape[2] * LANES
    for offset in range(0, len(weights), LANES):
        transpose(vectors, first + offset, 1.0, tile)
        for pair in range(len(pairs.player_counts)):
            distance, spread, length = _factors(pairs, pair, tile, gamma, inner, mismatches, work)
            if len(vectors.starts):  # the columns that neither row stores
                distance = distance + (load(lengths, offset) - length)
            scale, count, rule = exponential(distance, gamma), pairs.player_counts[pair], 0
            if largest(scale) < _NEGLIGIBLE:
                continue
            while count > rules.most_players[rule] and largest(spread) > rules.most_spread[rule]:
                rule += 1
            for node in range(rules.starts[rule], rules.starts[rule + 1], _AT_ONCE):
                _integrate(work, count, rules, node)
            scale, start = scale * load(weights, offset), pair * (1 + 2 * rounds) * stride
            for slot in range(count):
                value = load(work, (3 * slot + 1) * LANES) * load(work, (3 * slot + 2) * LANES)
                place = (slot if rounds else at(pairs.players, pair * pairs.room + slot)) * LANES
                store(sums, start + place, fma(value, scale, load(sums, start + place)))
            for k in range(rounds):
                own = sums[start + (1 + 2 * k) * stride :]
                _add_walk(work, orders[pair, k, :count], scale, own, stride)
        if len(vectors.starts):
            transpose(vectors, first + offset, 0.0, tile)
