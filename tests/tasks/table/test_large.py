import importlib.util
import json
import socket
import time

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app
from widemargin.selection.candidates import low_rank
from widemargin.selection.plan import Plan
from widemargin.tasks.table.large import blocks, scheduler

ROWS = 6000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_SAMPLE_ROWS", 600)
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", 1500)


@pytest.fixture(scope="module")
def table():
    """Sorted by its target, with a row number that would give that away."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(ROWS, 2)), columns=["a", "b"])
    table["town"] = random.choice(["Oslo", "Rome"], ROWS)
    table["y"] = table.a - table.b + (table.town == "Oslo") + random.normal(0, 0.5, ROWS)
    return table.sort_values("y", ignore_index=True).reset_index(names="key")


def labelled(table):
    return table.assign(y=np.where(table.y > 0.5, "high", "low"))


def written(table, path, files=4):
    path.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        table.iloc[rows].to_parquet(path / f"part.{number}.parquet")
    return path


def assert_optimal_on_every_row(model, table, **options):
    X = np.vstack(
        [X.toarray() if hasattr(X, "nnz") else X for X, _ in model._parts.blocks(table, None)]
    )
    local = clone(model.estimator_).set_params(**options).fit(X, table.y.to_numpy())
    assert model.summary_["rows_fitted"] == len(table)
    assert model.summary_["certificate"]["primal"] == pytest.approx(local.certificate_.primal, 2e-4)


def test_what_the_sample_misses_is_found(table, tmp_path):
    table = labelled(table).assign(flag=0, late=None)
    table.loc[5000:5005, "town"], table.loc[17:18, "y"] = "Lima", "rare"
    table.loc[3000, "a"], table.loc[4000, "flag"], table.loc[100:104, "late"] = np.nan, 1, "yes"
    with pytest.warns(UserWarning, match=r"uneven: 'rare' has 2 rows and '\w+' has [23],\d\d\d"):
        model = wm.fit(written(table, tmp_path), target="y", model="logistic")
    assert model.classes_.tolist() == ["high", "low", "rare"]
    names = model._parts.features.feature_names()
    assert {"town = Lima", "a is missing", "flag", "late = yes"} <= set(names)
    assert "key" not in names
    assert_optimal_on_every_row(model, table)
    np.testing.assert_array_equal(model.predict_proba(tmp_path), model.predict_proba(table))
    assert model.evaluate(tmp_path)["correct"] == model.evaluate(table)["correct"]


def test_rows_without_an_answer_are_counted_over_all_the_files(table, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 60_000)  # so features need smaller blocks
    table = table.assign(y=table.y.mask(table.index.isin(range(1500, 3001))))
    table["town"] += (table.key % 5).astype(str)
    with pytest.warns(UserWarning, match=r"left out 1,501 of 6,000 .* row 1 of part\.1\.parquet"):
        model = wm.fit(written(table, tmp_path), model="linear", group=False)
    assert_optimal_on_every_row(model, table.dropna())
    assert model.evaluate(table.dropna())["coverage"] == pytest.approx(0.9, abs=0.04)


def test_a_bad_cell_outside_the_sample_is_placed(table, tmp_path):
    table = table.assign(b=table.b.mask(table.index == 4502, np.inf))
    with pytest.raises(ValueError, match=r"row 3 of part\.3\.parquet, column 'b': 'inf'"):
        wm.fit(written(table, tmp_path), model="linear")


def test_a_small_folder_gives_the_model_of_a_single_file(table, tmp_path):
    table = table[::12].drop(columns="key")
    folder, file = (wm.fit(each, model="linear") for each in (written(table, tmp_path), table))
    assert folder.summary_ == file.summary_


def test_text_class_weights_and_labels_from_the_paths(table, tmp_path):
    table = labelled(table).drop(columns="key")
    table["note"] = [f"it is {'very ' * (a > 0)}good, says {k % 90}" for k, a in enumerate(table.a)]
    table.to_parquet(tmp_path, partition_cols=["y"])
    parameters = {"class_weight": {"low": 3}, "C": 0.1}  # so that the weights enter the objective
    model = wm.fit(tmp_path, target="y", model="linear-svm", parameters=parameters)
    assert model._parts.features.is_sparse
    assert model.estimator_.class_weight == {"low": 3}
    assert_optimal_on_every_row(model, table)


@pytest.mark.parametrize("kind", ["SVC", "NystroemSVC"])
@pytest.mark.filterwarnings("ignore:An exact SVM of every row")
def test_kernel_models_take_every_row(table, tmp_path, monkeypatch, kind):
    table = labelled(table[::3])
    if kind == "NystroemSVC":
        monkeypatch.setattr(Plan, "last_rows", lambda *_: 300)
        size = low_rank.LowRankSize
        monkeypatch.setattr(low_rank, "size_for", lambda _, rows, *a, **k: size(30, rows, 480))
    model = wm.fit(written(table, tmp_path / "a"), parameters={"C": 1}, kinds={"key": "ignore"})
    assert model.summary_["estimator"] == kind
    assert_optimal_on_every_row(model, table, probability=False)
    wm.save(model, tmp_path / "a.wm")
    figures = wm.load(tmp_path / "a.wm").evaluate(table)
    assert figures["accuracy"] > 0.85
    assert figures["log_loss"] < 0.35


def test_the_command_line_on_a_cluster_matches_this_machine(table, tmp_path, cluster, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = labelled(table)
    local = wm.fit(written(table, tmp_path / "sales.2024"), model="logistic")
    monkeypatch.setattr(
        "widemargin.tables.readers.folders.Folder.grid",
        lambda _: pytest.fail("The client read rows."),
    )
    words = f"fit sales.2024 --model logistic --json --scheduler {cluster.scheduler_address}"
    result = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert "town: category, 2 values" in result.stderr
    assert json.loads(result.stdout)["rows_fitted"] == ROWS
    model = wm.load("sales.2024.wm")
    np.testing.assert_allclose(model.predict_proba(table), local.predict_proba(table), atol=1e-6)


def test_a_kernel_svm_on_a_cluster_is_optimal_on_every_row(table, tmp_path, cluster):
    table = labelled(table[::4]).drop(columns="key")
    path, address = written(table, tmp_path), cluster.scheduler_address
    model = wm.fit(path, model="svm", parameters={"C": 1}, time_limit=600, scheduler=address)
    assert model.summary_["estimator"] == "SVC"
    assert_optimal_on_every_row(model, table, probability=False)
    assert model.evaluate(path)["log_loss"] < 0.35


def test_a_dask_frame_on_the_current_client(table, client):
    table = table.assign(leak=table.y * 2 + table.a / 100)[["a", "town", "leak", "y"]]
    frame = dd.from_pandas(table, npartitions=4)
    frame, table = frame[frame.y > table.y[1600]], table[1601:]  # the first partition is empty
    with pytest.warns(UserWarning, match="'leak' tells the target"):
        model = wm.fit(frame, model="linear")
    assert model.summary_["rows_fitted"] == len(table)
    np.testing.assert_allclose(model.predict(frame), table.y, atol=0.01)


def test_a_cancelled_search_frees_its_worker(client):
    def endless(started):
        with scheduler.cancellable():
            started.set()
            while True:
                time.sleep(0.01)

    started, worker = distributed.Event(), next(iter(client.nthreads()))
    future = client.submit(endless, started, workers=[worker])
    started.wait(30)
    future.release()
    assert client.submit(abs, -1, workers=[worker]).result(timeout=10) == 1


@pytest.mark.parametrize("listens", [False, True])
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_scheduler_that_does_not_answer(table, tmp_path, monkeypatch, listens):
    monkeypatch.setattr(scheduler, "_SECONDS_TO_ANSWER", 0.5)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answered at '{address}'"):
            wm.fit(written(table, tmp_path), scheduler=address)


def test_a_scheduler_without_workers(table, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_SECONDS_FOR_WORKERS", 0.2)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=0, **settings) as empty,
        pytest.raises(ConnectionError, match=r"has no workers\. Start one: dask worker tcp://"),
    ):
        wm.fit(written(table, tmp_path), scheduler=empty.scheduler_address)


def test_requests_that_cannot_be_met(table, tmp_path, monkeypatch):
    written(table, tmp_path)
    with pytest.raises(ValueError, match="--scheduler needs data that the workers can read"):
        wm.fit(table, scheduler="unused")
    with pytest.raises(ValueError, match="--scheduler takes an address such as"):
        wm.fit(tmp_path, scheduler="")
    words = ["fit", str(tmp_path), "-o", str(tmp_path / "part.1.parquet")]
    assert "is an input of this command" in CliRunner().invoke(app, words).stderr
    words[-1] = str(tmp_path / "new.parquet")
    assert "is not Parquet" in CliRunner().invoke(app, words).stderr
    with pytest.raises(ValueError, match="holds the rows of this report"):
        wm.report(None, tmp_path / "part.1.parquet", X=tmp_path)
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[dask\]"'):
        wm.fit(tmp_path)


def test_values_keep_their_meaning_in_every_block(table, tmp_path):
    spelt = table.assign(
        a=np.where(table.a < -1, "<-1", table.a.round(2).astype(str)),
        b=table.b.mask(table.key % 9 == 0, -999),
        town=table.town.map({"Oslo": "mW", "Rome": "MW"}),
        y=table.y.mask(table.key % 10 == 0, -999),
    )
    with pytest.warns(UserWarning, match="left out 600 of 6,000 rows"):
        model = wm.fit(written(spelt, tmp_path), target="y", model="linear")
    names = {"a qualifier = <", "b is missing", "town = mW", "town = MW"}
    assert names <= set(model._parts.features.feature_names())
    assert_optimal_on_every_row(model, spelt[spelt.y != -999])
