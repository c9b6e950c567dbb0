"""Finds images that are one picture, saved again at another size or quality."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from widemargin.native.memory import Array
from widemargin.tables.cells.images import Pixels

_SIDE, _DIRECTIONS = 12, 8  # of a thumbnail, and in which its neighbours are sought
_NEIGHBOURS = 16
_CLOSE = 0.25  # of the distance to most neighbours
_AT_ONCE, _SAMPLE = 1000, 2000  # images


def originals(images: Pixels) -> Array:
    """For each image, a number that it shares with those that are far nearer to it than others are.

    The test is relative, so a class whose images all look alike is not taken for copies.
    """
    count = len(images)
    if count <= _NEIGHBOURS:
        return np.arange(count)
    blocks = np.array_split(np.arange(count), 1 + count // _AT_ONCE)
    thumbnails = np.concatenate([_thumbnails(images[block]) for block in blocks])
    sample = thumbnails[:: 1 + count // _SAMPLE].astype(np.float64)
    axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:_DIRECTIONS]
    points = thumbnails @ axes.T
    near = np.asarray(KDTree(points).query(points, _NEIGHBOURS, eps=1)[1])
    distances = np.concatenate(
        [np.linalg.norm(thumbnails[near[rows]] - thumbnails[rows, None], axis=2) for rows in blocks]
    )
    reach = _CLOSE * np.quantile(distances, 0.75, axis=1)
    rows, places = np.nonzero(distances < np.minimum(reach[:, None], reach[near]))
    links = sp.coo_array((np.ones(len(rows)), (rows, near[rows, places])), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def _thumbnails(images: Array) -> Array:
    images = images.astype(np.float32)
    for axis in 1, 2:
        starts = np.unique(np.arange(_SIDE) * images.shape[axis] // _SIDE)
        images = np.add.reduceat(images, starts, axis)
    return images.reshape(len(images), -1)
