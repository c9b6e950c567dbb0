"""Shapley values straight from their definition."""

import itertools
import math

import numpy as np


def enumerated(worth, players):
    """`worth` takes a tuple with a flag for each player, and gives a number for each row."""
    worths = {S: worth(S) for S in itertools.product([False, True], repeat=players)}
    values = [
        sum(
            (worths[(*S[:j], True, *S[j + 1 :])] - worths[S])
            / (players * math.comb(players - 1, sum(S)))
            for S in worths
            if not S[j]
        )
        for j in range(players)
    ]
    return np.stack(values, axis=1)


def of_arrays(f, X, Z, players=None):
    """`players` has the player of each column."""
    players = np.arange(X.shape[1]) if players is None else players

    def worth(S):
        mixed = np.where(np.array(S)[players], X[:, None], Z).reshape(-1, X.shape[1])
        found = f(mixed)
        return found.reshape(len(X), len(Z), *found.shape[1:]).mean(axis=1)

    return enumerated(worth, players.max() + 1)


def of_frames(f, rows, background, names):
    pairs = np.indices((len(rows), len(background))).reshape(2, -1)
    own = rows.iloc[pairs[0]].reset_index(drop=True)
    other = background.iloc[pairs[1]].reset_index(drop=True)

    def worth(S):
        mixed = other.assign(**{name: own[name] for name in itertools.compress(names, S)})
        return f(mixed).reshape(len(rows), -1).mean(axis=1)

    return enumerated(worth, len(names))
