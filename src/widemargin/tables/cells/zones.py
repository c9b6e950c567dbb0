"""The zone of a column of times, whose values are kept in UTC."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.tables.cells.arrays import as_text
from widemargin.tables.cells.dates import has_zones, is_temporal, offsets_in, seconds_of


@dataclass(frozen=True)
class Zone:
    name: str  # such as Europe/Berlin, or "" for text that has only offsets
    offsets: NDArray[np.timedelta64]  # of each row's clock from UTC

    @classmethod
    def of(cls, cells: pa.Array) -> Self | None:
        if not has_zones(cells):
            return None
        if is_temporal(cells):
            name, seconds = cells.type.tz, seconds_of(pc.local_timestamp(cells)) - seconds_of(cells)
        else:
            name, seconds = "", offsets_in(as_text(cells))
        return cls(name, np.round(np.nan_to_num(seconds)).astype("m8[s]"))

    @property
    def info(self) -> dt.tzinfo | None:
        """The zone's rules, if it has a name."""
        return pa.scalar(0, pa.timestamp("s", self.name)).as_py().tzinfo if self.name else None

    def aware(self, times: NDArray[Any]) -> NDArray[Any]:
        """The rows' times as `datetime`s in this zone. UTC needs none: NumPy's times are in it."""
        if self.name in ("", "UTC") and not self.offsets.any():
            return times
        info, utc = self.info, pa.array(times, pa.timestamp("us", "UTC")).to_pylist()
        found = (
            time and time.astimezone(info or dt.timezone(offset))
            for time, offset in zip(utc, self.offsets.tolist(), strict=True)
        )
        return np.fromiter(found, object, len(times))
