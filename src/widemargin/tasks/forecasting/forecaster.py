"""A model that forecasts series, and the forecasts that it gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.base.plain_data import require
from widemargin.base.warning import warn
from widemargin.estimators.common.rules import is_whole
from widemargin.native.memory import Array
from widemargin.selection.flags import check_share
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.parsing.columns import Table
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.reading import Announce, Read, read_options, read_whole, silence
from widemargin.tasks.common.times import given_times, zone_name
from widemargin.tasks.forecasting.backtest import Backtest
from widemargin.tasks.forecasting.correction import Correction
from widemargin.tasks.forecasting.history import (
    Coming,
    History,
    SeriesLayout,
    read_future,
    with_index,
)
from widemargin.tasks.forecasting.learnt import Learnt, predict
from widemargin.tasks.forecasting.panel import Panel

# The library's name for each column of a forecast, and its heading.
HEADINGS = {
    "values": "forecast",
    "low": "low",
    "high": "high",
    "naive": "naive",
    "seasonal_naive": "seasonal_naive",
}


@dataclass(frozen=True)
class TrackRecord:
    """How a model did on the latest part of the series from which it learnt."""

    svr: float
    naive: float
    seasonal_naive: float
    beats_naive: bool
    season: int | None
    tested: int  # steps

    def __post_init__(self) -> None:
        require(self.season is None or self.season > 1, "its season is too short")


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """The `model` of a `Forecast`. It reads each series anew from the table that it is given."""

    _layout: SeriesLayout
    _learnt: Learnt
    _correction: Correction
    _record: TrackRecord

    def forecast(
        self,
        table: Data,
        *,
        horizon: int | None = None,
        future: Data | None = None,
        level: float = 0.9,
        read: Read = None,
    ) -> "Forecast":
        """Forecast from the last rows of `table`, which may have newer rows and new series.

        The options are those of `widemargin.forecast`. By default the horizon is that of the fit.
        """
        return self._forecast_table(table, horizon, future, level, read, silence)

    def _forecast_table(
        self,
        data: Data,
        horizon: int | None,
        future: Data | None,
        level: float,
        read: Read,
        announce: Announce,
    ) -> "Forecast":
        check_request(horizon, level)
        layout, options = self._layout, read_options(read)
        known = [column.name for column in self._learnt.effects.columns]
        names = [layout.target, *layout.time, *layout.series, *known]
        table = read_whole(with_index(data), layout.schema, names, options, announce)
        history = History.of(table, layout, reads_blanks=future is None)
        given = history.blanks if future is None else read_future(future, layout, options, announce)
        lacking = [name for name in known if name not in given.names or given[name].gaps.all()]
        if lacking:
            raise ValueError(
                f"This model needs the coming values of {listed(lacking)}. Give them with "
                f"--future, or in last rows that have no {quoted(layout.target)}."
            )
        tested = self._correction.blend.horizon
        most = max(tested, int(history.lengths.max()))
        coming = asked_for(
            history, given, horizon, tested, most, is_binding=bool(known) or future is not None
        )
        if len(coming.steps) > tested * len(np.unique(coming.series)):
            warn(f"This model was tested up to {counted(tested, 'step')} ahead, and no further.")
        panel, numbers = history.panel(coming, self._learnt.effects.columns)
        return self._forecast(history, coming, panel, numbers, level, None)

    def _forecast(
        self,
        history: History,
        coming: Coming,
        panel: Panel,
        numbers: Array,
        level: float,
        test: Backtest | None,
    ) -> "Forecast":
        chosen, record = np.zeros((len(panel.lasts), panel.horizon), bool), self._record
        chosen[coming.series, coming.steps - 1] = True
        # An hour that the clocks repeat is one step, and two rows.
        rows = (np.cumsum(chosen) - 1).reshape(chosen.shape)[coming.series, coming.steps - 1]
        found = predict(self._learnt, self._correction, panel, numbers, chosen)
        values, scales = (each[rows] for each in found)
        half_width = scales * self._learnt.half_widths(coming.steps, level)
        origins = panel.lasts[coming.series]
        return Forecast(
            history.keys[coming.series] if self._layout.series else None,
            given_times(coming.times),
            values,
            panel.bounded(values - half_width, origins),
            values + half_width,
            panel.naive(origins, coming.steps),
            panel.naive(origins, coming.steps, record.season or 1),
            {name: getattr(record, name) for name in ("svr", "naive", "seasonal_naive")},
            record.beats_naive,
            record.season,
            level,
            self,
            history,
            coming,
            test,
        )

    def __repr__(self) -> str:
        return f"<Forecaster of {quoted(self._layout.target)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What `forecast` returns. Each array has an entry for each step ahead, series by series.

    Attributes
    ----------
    series : array or None
        The series of each entry: its value in the one column, or a tuple of those in several.
    times, values, low, high : array
        The forecast, and an interval that holds the truth about a share `level` of the time.
    naive, seasonal_naive : array
        The last value, and the last value at the same point of the season.
    errors : dict
        The mean absolute error of "svr", "naive" and "seasonal_naive" on the latest part of the
        series, to which that model was not fitted.
    beats_naive : bool
        Whether the model beat both there, by more than chance.
    season : int or None
        In steps. Without a season, the two naive forecasts are the same.
    level : float
    model
        It can be saved, and its `forecast` goes on from newer rows.
    """

    series: Array | None
    times: Array
    values: Array
    low: Array
    high: Array
    naive: Array
    seasonal_naive: Array
    errors: dict[str, float]
    beats_naive: bool
    season: int | None
    level: float
    model: Forecaster
    _history: History
    _coming: Coming
    _test: Backtest | None  # None from a model that was fitted earlier

    def to_frame(self) -> Any:
        """A pandas frame with a row for each entry, as `widemargin forecast -o` writes them."""
        import pandas as pd

        frame = pd.DataFrame(self._columns()).infer_objects()
        times = self._coming.times
        if times.zone and (times.zone.name or not np.ptp(times.zone.offsets)):  # one zone for all
            frame["time"] = pd.to_datetime(times.values, utc=True).tz_convert(zone_name(times))
        return frame

    def _columns(self) -> dict[str, Array]:
        own = {"time": self.times} | {
            title: getattr(self, name) for name, title in HEADINGS.items()
        }
        names, keys = self.model._layout.series, {}
        for place, name in enumerate(names):
            cells = (key[place] if len(names) > 1 else key for key in self._history.keys)
            keys[f"series_{name}" if name in own else name] = np.fromiter(cells, object)
        return {name: cells[self._coming.series] for name, cells in keys.items()} | own

    @property
    def _verdict(self) -> str:
        if self.beats_naive:
            return "The SVR beats both naive forecasts."
        best = min(("naive", "seasonal_naive"), key=self.errors.__getitem__)
        is_ahead = self.errors["svr"] < self.errors[best]
        ending = " by more than chance" if is_ahead else ", so prefer that one"
        name = best.replace("_", "-")
        return f"The SVR does not beat the {name} forecast{ending}."

    def __repr__(self) -> str:
        count = len(np.unique(self._coming.series))
        size = counted(len(self.values), "step") + f" in {count:,} series" * (count > 1)
        return f"<Forecast of {size}. {self._verdict}>"


def check_request(horizon: Any, level: Any) -> None:
    if not (horizon is None or (is_whole(horizon) and horizon > 0)):
        raise ValueError(f"--horizon must be a whole number of steps above 0, not {horizon!r}.")
    check_share("--level", level, 0.9)


def asked_for(
    history: History, given: Table, horizon: int | None, usual: int, most: int, *, is_binding: bool
) -> Coming:
    """The times of the `given` rows, or else the next steps.

    Rows that have known columns are binding. Otherwise a lone one is only a figure that is late.
    """
    span = counted(int(history.lengths.max()), "step")
    size = f"{history.table.places.source} spans {span}, too few to test"
    if is_binding or (horizon is None and len(given) > len(history.keys)):
        coming = history.coming(given)
        ranks = np.arange(len(coming.series)) - coming.series.searchsorted(coming.series)
        if horizon is not None:
            if horizon > ranks.max() + 1:
                raise ValueError(
                    f"{given.places.source} has rows for {counted(int(ranks.max()) + 1, 'step')} "
                    f"ahead, too few for --horizon {horizon}. Add rows, or leave out --horizon."
                )
            coming = coming.take(np.flatnonzero(ranks < horizon))
        if (ahead := int(coming.steps.max())) > most:
            place = coming.place_of(int(coming.steps.argmax()))
            raise ValueError(
                f"{size} a forecast {ahead:,} steps ahead, as in {place}. It can be up to {most:,}."
            )
        return coming
    if (horizon or usual) > most:
        raise ValueError(f"{size} --horizon {horizon}. It can be up to {most}.")
    return history.next_steps(horizon or usual)
