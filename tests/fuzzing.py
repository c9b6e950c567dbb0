"""A fuzz target for each parser. Whatever the input, it reads it or raises a ValueError.

test_fuzzing.py gives each a few seeded inputs. For a longer search that is guided by coverage:

    pip install atheris
    python tests/fuzzing.py TARGET [CORPUS_FOLDER] -max_total_time=60
"""

import contextlib
import hashlib
import importlib
import io
import random
import re
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

if __name__ == "__main__":
    import atheris

    # These come first, because Numba cannot compile instrumented code.
    for name in "svm.one_class", "tuning.tuned", "linear.logistic":
        importlib.import_module(f"widemargin.estimators.{name}")
    with atheris.instrument_imports(["widemargin"]):
        for name in "cli.libsvm.scale", "tables.dataset", "formats.model_file.saving":
            importlib.import_module(f"widemargin.{name}")

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import typer
from sklearn.datasets import load_svmlight_file

import widemargin as wm
from widemargin.cli.libsvm import flags
from widemargin.cli.libsvm.files import data_file
from widemargin.estimators.common.estimator import predictor_of
from widemargin.formats.libsvm.estimators import contents_of, estimator_of
from widemargin.formats.libsvm.parser import parse_model
from widemargin.formats.libsvm.predictor import LibsvmPredictor
from widemargin.formats.libsvm.ranges import Ranges
from widemargin.formats.model_file.container import read_container
from widemargin.tables.cells import text as cells
from widemargin.tables.cells.dates import read_dates
from widemargin.tables.cells.numbers import read_numbers
from widemargin.tables.dataset import read_for_training
from widemargin.tables.files import idx
from widemargin.tables.files.documents import read_documents
from widemargin.tables.readers.libsvm_text import parse_rows

FORMATS = Path(__file__).parent / "formats"
ROWS = parse_rows("rows", {1: "1 1:0.5 3:-2", 2: "-1 0:1 2:1e1 9:1", 3: "2"})
WORDS = [
    *b"0 1 2 3 -1 -0 0.5 1e-320 1e150 1e308 -1e308 1e999 nan inf NaN 1_0 0x10 +1 1, : # %".split(),
    *b'1000 99999999 2147483648 99999999999999999999 null true [] {} "" "a" [[]] qid: ( )'.split(),
    *[b"", b" ", b"\n", b"\r", b"\t", b"\0", b"\x1c", b"\xff", b'"', b"\xef\xbb\xbf", b"9" * 5000],
    *(word.encode() for word in ["\u0663", "\u00b2", "\u00a0", "\u2212", "\u0130", "\u20ac"]),
]
_TOKEN = re.compile(rb'"[^"\n]*"|[-+\w.]+')


def mutated(content: bytes, chance: random.Random) -> bytes:
    """A few changes of a word, a line or a byte."""
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        tokens, lines = list(_TOKEN.finditer(content)), content.splitlines(keepends=True)
        kind, place = chance.randrange(10), chance.randrange(len(content) + 1)
        if kind < 6 and tokens:
            old = chance.choice(tokens)
            new = chance.choice(WORDS) if kind < 4 else chance.choice(tokens)[0]
            content = content[: old.start()] + new + content[old.end() :]
        elif kind == 6 and lines:
            lines[chance.randrange(len(lines))] = chance.choice([b"", chance.choice(lines)])
            content = b"".join(lines)
        elif kind == 7:
            content = content[:place] + chance.randbytes(1) + content[place + 1 :]
        else:
            content = content[:place] + (chance.choice(WORDS) + content[place:]) * (kind == 8)
    return content


def _read_or_none(read, path):
    """None if the file is refused, which must be in its name, and with a line if it is text."""
    try:
        return read(path)
    except ValueError as error:
        message = str(error)
    whole = "is a binary file|has no rows|is cut short|is damaged"
    assert re.match(rf"{re.escape(str(path))}(, line \d+: | ({whole}))", message), message
    return None


def libsvm_data(content, path):
    path.write_bytes(content)
    rows = _read_or_none(lambda path: data_file(path).whole(), path)
    if rows is None or not re.fullmatch(rb"[-+.:eE0-9 \t\n]{1,4000}", content):
        return
    X, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
    assert y.tolist() == rows.labels.tolist()
    assert not (X != rows.X).nnz


def libsvm_model(content, path):
    path.write_bytes(content)
    if (contents := _read_or_none(parse_model, path)) is None:
        return
    with contextlib.suppress(ValueError):  # such as for rows that are too narrow
        predictor = LibsvmPredictor(contents)
        predictor.predict(ROWS)
        if contents.probability and len(contents.labels):
            predictor.with_probabilities(ROWS)
    if len(contents.labels) != 1:
        model = estimator_of(contents)
        contents_of(model, predictor_of(model)).write(path)
        again = parse_model(path)
        assert again.labels.tolist() == contents.labels.tolist()
        assert again.rho.tolist() == contents.rho.tolist()


def range_file(content, path):
    path.write_bytes(content)
    if (ranges := _read_or_none(Ranges.read, path)) is not None:
        lines = list(ranges.scaled_lines(ROWS))
        ranges.write(path)
        assert list(Ranges.read(path).scaled_lines(ROWS)) == lines


def libsvm_flags(content, _):
    quiet = io.StringIO()
    for tool in flags.TRAIN, flags.PREDICT, flags.SCALE:
        with (
            contextlib.suppress(typer.Exit),
            contextlib.redirect_stdout(quiet),
            contextlib.redirect_stderr(quiet),
        ):
            given, files = tool.parse(content.decode(errors="replace").split(" "))
            assert given.keys() == {*tool.flags, "force"}
            assert 0 < len(files) <= len(tool.files)


def _sealed(content):
    """With a true checksum, which would otherwise stop every change."""
    return content[:-64] + hashlib.sha256(content[:-64]).hexdigest().encode()


def _archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = bytes(64)
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return _sealed(buffer.getvalue())


def _members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def container(content, path):
    path.write_bytes(_sealed(content))
    with contextlib.suppress(ValueError):
        read_container(path)


def array_member(content, path):
    container(_archive({"widemargin.json": '{"version": 1}', "a.npy": content}), path)


def model_document(content, path):
    """The first line names a frozen model, and the rest takes the place of its document."""
    name, _, document = content.partition(b"\n")
    if name not in _FROZEN:
        return
    path.write_bytes(_archive(_FROZEN[name] | {"widemargin.json": document}))
    try:
        model = wm.load(path)
    except ValueError:
        return
    if hasattr(model, "n_features_in_"):  # compiled code trusts whatever was loaded
        with contextlib.suppress(ValueError, TypeError):  # the command line reports both
            model.predict(sp.eye_array(2, model.n_features_in_, format="csr"))
    elif isinstance(model, wm.Model):
        with contextlib.suppress(ValueError, TypeError):
            model.predict({column.name: ["1", "?"] for column in model._parts.schema.columns})


def table_cells(content, _):
    """A column costs little more than a cell, so many more changes of it are read as well."""
    chance = random.Random(content)
    for text in content, b"\n".join(mutated(content, chance) for _ in range(50)):
        _read_cells(text.decode(errors="replace").split("\n"))


def _read_cells(texts):
    array = pa.array(texts, pa.string())
    for readings in read_numbers(array)[0], read_dates(array), read_dates(array, bare_numbers=True):
        assert len(readings.usual) == len(readings.other) == len(texts)
        assert not np.isinf([readings.usual, readings.other]).any()
    for text in texts:
        assert cells.identity(text) == cells.identity(text)  # so never NaN
        assert len(cells.quoted(cells.name_key(cells.tidy(text)))) <= 60


def table(content, path):
    path.write_bytes(content)
    try:
        read_for_training(path, needs_target=False)
    except ValueError as error:
        assert type(error).__module__.startswith(("builtins", "widemargin")), repr(error)  # noqa: PT017
        assert path.name in str(error), repr(error)  # noqa: PT017


def document(content, path):
    path.write_bytes(content)
    with contextlib.suppress(ValueError):
        pa.array(read_documents(path, None), pa.string())


def idx_array(content, path):
    path.write_bytes(content)
    with contextlib.suppress(ValueError):
        assert not idx.is_idx(content) or content.endswith(idx.read_array(path).tobytes())


def _npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


_FROZEN = {path.stem.encode(): _members(path) for path in sorted(FORMATS.glob("version_1/*.wm"))}
_ARRAYS = [_npy(np.eye(2)), _npy(np.array(["a", "bc"])), _npy(np.array([1], "M8[D]"))]
SEEDS = {
    libsvm_data: [b"+1 1:0.5 3:-2\n-1 0:1e1 \n2\n", b"# note\n1 qid:3 2:.5 # more\r\n\n0.5\t7:1"],
    libsvm_model: [path.read_bytes() for path in sorted(FORMATS.glob("libsvm/*.model"))],
    range_file: [b"x\n-1 1\n1 0 297.05\n3 -2 4\n", b"y\n0 1\n-1 1\nx\n0 1\n2 0.5 1e1\n"],
    libsvm_flags: [b"-s 1 -w-1 5 -q -c 1e2 a b", b"-y 0 1 -l 0 -s r a", b"-b 1 -q a b c"],
    container: [_archive({"widemargin.json": '{"version": 1}', "a.npy": _ARRAYS[0]})],
    array_member: _ARRAYS,
    model_document: [name + b"\n" + parts["widemargin.json"] for name, parts in _FROZEN.items()],
    document: [
        (
            b"From a@b Thu Aug 22 13:17:22 2002\nFrom: a@b\nSubject: =?utf-8?q?caf=C3=A9?=\n"
            b'Content-Type: multipart/alternative; boundary="x"\n\n--x\n'
            b"Content-Type: text/html; charset=utf-7\n\n<p>a +2AA- &euro;</p>\n--x--\n"
        )
    ],
    idx_array: [b"\0\0\x08\x03" + b"\0\0\0\x02" * 3 + b"1 2 3 45"],
    table_cells: [
        "1,234.5\n(12)\n$ 3\n4 kg\n12%\n1.234,5 €\n1e3\n5-".encode(),
        b"2024-01-31\n31/01/2024 10:30 pm\nMon, 3 Jan 2024\n45322\n2024-01-31T10:30:05.5+01:00",
        b"1.5\n2\n1.234",
        b"2024-01-31 10:30:00\n2024-02-01",
    ],
    table: [
        b'a,b,when,c\n1,"x, y",2024-01-31,5%\n2,z,2024-02-01,6%\n3,z,2024-02-02,NA\n',
        b"Title\n\na;b;c\r\n1,5;yes;31.01.2024\r\n2,5;no;01.02.2024\r\nTotal;;\r\n",
        b"1 2 3\n4 5 6\n7 8 9\n",
        b'# "a" b\n"r 1" 2\n# note\n"r 2" 4\nAll 6\n',
        b"Price,High,High\nTicker,A,B\nDate,,\n2024-01-01,1,2\n2024-01-02,3,4\n",
        b'{"a": 1, "b": {"c": "x"}, "d": [1.5, 2]}\n{"a": null, "b": {"c": 2}, "d": [0, 1]}\n',
        b'{"columns": ["a", "b"], "data": [[1, "x"], [2, "y"]]}',
        b"@relation r\n@attribute a real\n@attribute b {1,2}\n@data\n1.5,2\n{0 3}\n?,1\n",
        b"+1 1:0.5 3:-2\n-1 2:1\n",
    ],
}
TARGETS = {target.__name__: target for target in SEEDS}


def attempt(target, content, path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", UserWarning)  # those are the product's own
        target(content, path)


def _search(name, *arguments):
    target = TARGETS[name]

    def mutate(content, most, seed):
        chance = random.Random(seed)
        if len(content) < 4 or chance.random() < 0.3:
            content = chance.choice(SEEDS[target])
        return mutated(content, chance)[:most] if seed % 4 else atheris.Mutate(content, most)

    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(
            [sys.argv[0], "-max_len=30000", "-len_control=0", *arguments],
            lambda content: attempt(target, content, Path(folder, "input")),
            custom_mutator=mutate,
        )
        atheris.Fuzz()


if __name__ == "__main__":
    _search(*sys.argv[1:])
