"""Each row meets its own target and weight, or the fit is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import widemargin as wm

TABLE = pd.DataFrame(np.random.default_rng(1).normal(size=(240, 2)), columns=["p", "q"])
TABLE = TABLE.assign(y=3 * TABLE.p + TABLE.q, w=np.arange(240) % 3 + 1.0)
FRAME, COLUMNS = dd.from_pandas(TABLE, npartitions=4), ["p", "q"]
REORDERINGS = {
    "shuffle": lambda rows: rows.shuffle("p", shuffle_method="tasks"),
    "in stages": lambda rows: rows.shuffle("p", shuffle_method="tasks", max_branch=2),
    "new index": lambda rows: rows.shuffle("p", shuffle_method="tasks", ignore_index=True),
    "sort": lambda rows: rows.sort_values("p", shuffle_method="tasks"),
    "sort of one block": lambda rows: rows.repartition(npartitions=1).sort_values("p"),
    "distinct": lambda rows: rows.drop_duplicates(split_out=4),
    "sample": lambda rows: rows.sample(frac=1, random_state=0),
    "persisted": lambda rows: rows.shuffle("p").persist(),
}


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_that_were_reordered_alone_are_refused(reorder):
    moved, model = reorder(FRAME), wm.LinearRegression().fit(TABLE[COLUMNS], TABLE.y)
    for given in (
        (moved[COLUMNS], FRAME.y),
        (moved[COLUMNS], TABLE.y),
        (TABLE[COLUMNS], moved.y),
        (FRAME[COLUMNS], FRAME.y, moved.w),
    ):
        for method in model.fit, model.score:
            with pytest.raises(ValueError, match="wrong targets"):
                method(*given)
    assert_allclose(wm.LinearRegression().fit(moved[COLUMNS], moved.y).coef_, [3, 1])


def test_arrays_from_a_shuffle_are_refused():
    X = REORDERINGS["shuffle"](FRAME)[COLUMNS].to_dask_array()
    with pytest.raises(ValueError, match="wrong targets"):
        wm.Ridge().fit(X, TABLE.y.to_numpy())


def test_so_are_rows_whose_order_changes_at_each_reading():
    seeds = iter(range(1000))
    rows = da.from_array(TABLE.to_numpy(), (60, 4)).map_blocks(
        lambda block: np.random.default_rng(next(seeds)).permutation(block)
    )
    with pytest.raises(ValueError, match="wrong targets"):
        wm.Ridge().fit(rows[:, :2], rows[:, 2])


def test_indexes_that_merely_differ_are_paired_by_position():
    X = FRAME[COLUMNS].reset_index(drop=True)  # each block counts from zero
    assert_allclose(wm.LinearRegression().fit(X, TABLE.y).coef_, [3, 1])


class Labelled:
    """Like an xarray, which has a Dask collection's methods whatever holds its values."""

    def __init__(self, data):
        self.data, self.shape, self.ndim, self.dtype = data, data.shape, data.ndim, data.dtype

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.data, dtype)

    def __len__(self):
        return len(self.data)

    def __dask_graph__(self):
        return getattr(self.data, "dask", None)


@pytest.mark.parametrize("hold", [np.asarray, da.from_array])
def test_a_labelled_array_is_what_it_holds(hold):
    X, y = Labelled(hold(TABLE[COLUMNS].to_numpy())), Labelled(hold(TABLE.y.to_numpy()))
    model = wm.LinearRegression().fit(X, y)
    assert type(model.predict(X)) is type(X.data)
    assert_allclose(model.coef_, [3, 1])
    assert model.score(X, y) == pytest.approx(1)


@pytest.mark.parametrize("name", ["SVR", "LinearSVR", "NystroemSVR"])
def test_a_tube_that_covers_every_target_gets_its_warning(name):
    with pytest.warns(UserWarning, match="epsilon covers the whole range"):
        getattr(wm, name)(epsilon=50).fit(FRAME[COLUMNS], FRAME.y)
