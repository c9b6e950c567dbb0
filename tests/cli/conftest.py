import pytest
from sklearn.datasets import load_iris
from typer.testing import CliRunner

from widemargin.cli.app import app


@pytest.fixture
def iris(tmp_path, monkeypatch):
    """The iris table, saved as iris.csv in an otherwise empty current folder."""
    monkeypatch.chdir(tmp_path)
    bunch = load_iris(as_frame=True)
    table = bunch.data.set_axis(["a", "b", "c", "d"], axis=1)
    table["species"] = bunch.target_names[bunch.target]
    table.to_csv("iris.csv", index=False)
    return table


@pytest.fixture
def run(iris):
    """Runs a command line and checks its exit status. An uncaught exception fails the test."""

    def run(words, *more, status=0):
        result = CliRunner().invoke(app, [*words.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
