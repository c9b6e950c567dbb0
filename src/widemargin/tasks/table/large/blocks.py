"""A folder or a Dask frame in blocks of rows, which are read and made features where they lie."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.backends.dask.cluster import BlockSource, Cluster
from widemargin.base.partitioned import Partitioned, each, total
from widemargin.features.features import Features
from widemargin.features.learnt.design import CrossFitted
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.selection.examples import weights_of
from widemargin.tables.cells.text import name_key
from widemargin.tables.grids.grid import Grid
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.totals import with_totals_emptied
from widemargin.tables.readers import frames
from widemargin.tables.readers.folders import Folder, open_folder
from widemargin.tables.readers.sources import Data
from widemargin.tables.targets import Target
from widemargin.tasks.common.reading import features_of
from widemargin.tasks.table.large.scan import Block, Reader, drawn

# A worker of 1 GB holds the libraries, and a few copies of a block or of the sample.
_BLOCK_BYTES, _MOST_BLOCK_ROWS = 32 << 20, 250_000
_SAMPLE_BYTES, _MOST_SAMPLE_ROWS, _FEWEST_ROWS = 40 << 20, 100_000, 500
_TERMS_OVER_TEXT = 6  # text grows so much when it is split into words and pairs


class _Partition(NamedTuple):
    frame: Any
    before: int

    def grid(self) -> Grid:
        return frames.grid_of_frame(self.frame, self.before)


class _BlockOfRows(NamedTuple):
    block: Block

    def grid(self) -> Grid:
        return with_totals_emptied(self.block.grid())


def _measured(frame: Any) -> list[tuple[int, int]]:
    """Its rows, and its bytes of text."""
    texts = frame.select_dtypes(["object", "string"])
    return [(len(frame), int(texts.memory_usage(index=False, deep=True).sum()))]


def located(table: Data, names: Collection[str] = ()) -> Folder | Any:
    """A Dask frame as it is, or else the Parquet files at a path. `names` are the user's."""
    if isinstance(table, Folder) or frames.is_dask_frame(table):
        return table
    return open_folder(Path(table), Expectation(names=names))


@dataclass(frozen=True)
class Blocks:
    cluster: Cluster
    name: str
    source: BlockSource  # of parts of a folder, or of a frame's partitions; none is empty
    heights: Array
    row_bytes: float
    is_frame: bool

    @classmethod
    def of(cls, table: Folder | Any, cluster: Cluster, features: int = 0) -> "Blocks":
        """A folder's blocks leave room for so many dense features. A frame keeps its own."""
        if isinstance(table, Folder):
            size = 8 * max(len(table.types), features) + _TERMS_OVER_TEXT * table.text_bytes
            parts = table.cut(int(np.clip(_BLOCK_BYTES / size, _FEWEST_ROWS, _MOST_BLOCK_ROWS)))
            heights = np.array([len(part) for part in parts])
            return cls(cluster, table.name, BlockSource.of_values(parts), heights, size, False)
        source = BlockSource.of_collection(table)
        heights, text = np.array(total(_measured, cluster.spread(source))).T
        if not len(filled := np.flatnonzero(heights)):
            raise ValueError(f"{frames.FRAME} has no rows.")
        size = 8 * len(table.columns) + _TERMS_OVER_TEXT * text.sum() / heights.sum()
        return cls(cluster, frames.FRAME, source.take(filled.tolist()), heights[filled], size, True)

    def __len__(self) -> int:
        return int(self.heights.sum())

    def _dealt(self, values: Any) -> Partitioned:
        return self.cluster.spread(BlockSource.of_values(values))

    @property
    def parts(self) -> Any:
        """Each block, as a `Block`."""
        parts, befores = self.cluster.spread(self.source), self.heights.cumsum() - self.heights
        if self.is_frame:
            parts = each(_Partition, parts, self._dealt(befores.tolist()))
        return each(_BlockOfRows, parts)

    def lots(self) -> Array:
        """The numbers of a random sample of the rows, however those are divided."""
        size = int(np.clip(_SAMPLE_BYTES / self.row_bytes, _FEWEST_ROWS, _MOST_SAMPLE_ROWS))
        picks = np.random.default_rng(0).choice(len(self), min(size, len(self)), replace=False)
        return np.sort(picks) + 1

    def rows(self, numbers: Array) -> Any:
        """What each block has of the rows with these rising numbers."""
        ends = numbers.searchsorted(self.heights.cumsum()[:-1], "right")
        return each(drawn, self.parts, self._dealt(np.split(numbers, ends)))

    def arrays(
        self,
        reader: Reader,
        features: Features,
        crossed: CrossFitted | None,
        classes: Array | None,
        heights: Array,
    ) -> tuple[Any, Any]:
        """X and y as Dask arrays, given each block's rows that have a target."""
        like = np.zeros((0, features.width))
        has_gaps = self._dealt((heights < self.heights).tolist())
        X = each(_features, self.parts, reader, features, crossed, has_gaps)
        y = each(_answers, self.parts, reader, classes)
        return (
            self.cluster.array(X, heights, sp.csr_matrix(like) if features.is_sparse else like),
            self.cluster.array(
                y, heights, np.zeros(0, np.float64 if classes is None else np.int16)
            ),
        )

    def weights(self, reader: Reader, name: str, heights: Array) -> Any:
        """A Dask array of the column of weights."""
        found = each(_weights, self.parts, reader, name)
        return self.cluster.array(found, heights, np.zeros(0))


def _weights(block: Block, reader: Reader, name: str) -> Array:
    table, _, _ = reader.read(
        block, [k.name for k in reader.schema.columns if name_key(k.name) == name_key(name)]
    )
    return weights_of(table[name], table.places)


def _features(
    block: Block, reader: Reader, features: Features, crossed: CrossFitted | None, has_gaps: bool
) -> Matrix:
    table, _, _ = reader.read(block, features.columns, answers=has_gaps)
    if not len(table):
        return np.zeros((0, features.width))
    X = features_of(features, table, table.places, Unseen())
    return crossed.put(X, table.places.numbers) if crossed else X


def _answers(block: Block, reader: Reader, classes: Array | None) -> Array:
    """Numbers, or places among the classes."""
    table, target, _ = reader.read(block, ())
    assert target is not None
    if classes is None:
        values = target.numbers() if isinstance(target, Target) else target.values
        table.places.check_sizes(target.name, values)
        return values
    assert isinstance(target, Target)
    places = target.places_among(classes)
    for row in np.flatnonzero(places < 0)[:1].tolist():
        fault = "is a label that was not there when the table was first read"
        raise table.places.error(row, target.name, target.words.cells()[row], fault)
    return places.astype(np.int16)
