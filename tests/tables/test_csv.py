import bz2
import gzip
import lzma

import numpy as np
import pytest

from widemargin.tables import csv_table, text
from widemargin.tables.dataset import Source, read_for_model, read_for_training

CLEAN = "width,depth,kind\n1.5,-2,café\n0.25,30,tea\n4,0.5,café\n"
BODY = CLEAN.partition("\n")[2]
X = [[1.5, -2], [0.25, 30], [4, 0.5]]
LABELS = ["café", "tea", "café"]
NAMES = ["width", "depth"]
SOURCE = Source("kind", 2)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'width,depth,kind\n"1,5",-2,café\n"0,25",30,tea\n4,"0,5",café\n',
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas on rows only": "width,depth,kind\n" + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "title": "Drinks of 2024\n\n" + CLEAN,
    "padded title": "Drinks,,\n" + CLEAN,
    "comment": "# exported on Monday\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_file_as_people_save_it_reads_like_the_clean_one(write, content):
    data = read_for_training(write(content))
    np.testing.assert_array_equal(data.X, X)
    assert data.target.labels().tolist() == LABELS
    assert (data.feature_names, data.source) == (NAMES, SOURCE)


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_compressed_files(write, suffix, module):
    packed = module.compress(CLEAN.encode())
    np.testing.assert_array_equal(read_for_training(write(packed, "a.csv" + suffix)).X, X)
    for damaged in (packed[:-9], CLEAN.encode()):
        with pytest.raises(ValueError, match="damaged or cut short"):
            read_for_training(write(damaged, "a.csv" + suffix))


def test_without_a_header_columns_are_numbered(write):
    data = read_for_training(write(BODY))
    np.testing.assert_array_equal(data.X, X)
    assert (data.feature_names, data.source) == (None, Source(None, 2))
    data = read_for_training(write("a,1,2\nb,3,4\n"), target="1")
    assert (data.X.tolist(), data.target.cells) == ([[1, 2], [3, 4]], ["a", "b"])


def test_a_doubtful_first_row_needs_a_flag(write):
    path = write("2019,2020,total\n1,2,3\n4,5,9\n")
    with pytest.raises(ValueError, match=r"line 1: .* --header or --no-header"):
        read_for_training(path)
    assert read_for_training(path, header=True).feature_names == ["2019", "2020"]
    assert read_for_training(path, target="total").feature_names == ["2019", "2020"]
    assert len(read_for_training(path, header=False).X) == 3


def test_the_numbers_that_pandas_gives_columns_are_not_taken_for_data(write):
    assert len(read_for_training(write("0,1,2,y\n5,6,7,1\n8,9,1,0\n")).X) == 2
    with pytest.raises(ValueError, match="--header or --no-header"):
        read_for_training(write("0,1,2,3\n5,6,7,1\n8,9,1,0\n"))


def test_an_unnamed_first_column_is_left_out_aloud(write):
    with pytest.warns(UserWarning, match="first column has no name"):
        data = read_for_training(write(",a,y\n0,5,1\n1,6,0\n"))
    assert data.X.tolist() == [[5], [6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("a,b\n", "column names on line 1, but no rows"),
        ("a\n1\n2\n", "only one column"),
        ("a,b,y\n1,2,0\n\n3,1\n", "line 4: expected 3 values, .* found 2"),
        ("a,b,y\n1,2,0\n3,4,5,1\n", "line 3: expected 3 values, .* found 4"),
        ("a,b,y\n1,2,0\n3,,1\n", "line 3, column 'b': '' is a missing value"),
        ("a,b,y\n1,NaN,0\n", "line 2, column 'b': 'NaN' is a missing value"),
        ("a,b,y\n1e999,2,0\n", "line 2, column 'a': '1e999' is not a finite number"),
        ("a,b,y\n1,red,0\n", "line 2, column 'b': 'red' is not a finite number"),
        ("1,?,0\n3,4,1\n", "line 1, column '2': '\\?' is a missing value"),
        ("a,a,y\n1,2,0\n", "columns 1 and 2 are both named 'a'"),
        ("a;y\n1,234;0\n5,678;1\n", "line 2: '1,234' could have a decimal comma or a thousands"),
        ("a;y\n1.234;0\n5,6;1\n", "line 3: '5,6' has a comma, but '1.234' on line 2"),
        ('a,y\n1,"b\n' + "2,c\n" * 50_000, "line 2: .* quote left open"),
        ('a,y\n1,"b\n2,c\n3,d\n', "line 2: .* quote left open"),
        (bytes(range(256)) * 4, "not text"),
        (bytes(100), "binary"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_bad_input_is_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_for_training(write(content))


def test_a_misspelt_target_gets_the_nearest_names(write):
    with pytest.raises(ValueError, match=r"no column 'dept'\. The nearest names are 'depth'"):
        read_for_training(write(CLEAN), target="dept")


def test_limits(write, monkeypatch):
    monkeypatch.setattr(csv_table, "MAX_COLUMNS", 2)
    with pytest.raises(ValueError, match="limit of 2 columns"):
        read_for_training(write(CLEAN))
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    for path in (write(CLEAN * 99), write(gzip.compress(CLEAN.encode() * 99), "a.gz")):
        with pytest.raises(ValueError, match="limit of 1,000 bytes"):
            read_for_training(path)


def test_a_models_columns_are_matched_by_name(write):
    path = write("note,Depth,WIDTH\nfirst,-2,1.5\n,30,0.25\nlast,0.5,4\n")
    np.testing.assert_array_equal(read_for_model(path, 2, NAMES, SOURCE)[0], X)
    with pytest.raises(ValueError, match="no column 'kind'"):
        read_for_model(path, 2, NAMES, SOURCE, needs_target=True)
    with pytest.raises(ValueError, match="no column 'height'"):
        read_for_model(path, 2, ["width", "height"], SOURCE)


def test_without_names_the_target_is_where_it_was_in_training(write):
    source = Source(None, 0)
    found, answers = read_for_model(write("7,1,2\n8,3,4\n"), 2, None, source, needs_target=True)
    assert (found.tolist(), answers.cells) == ([[1, 2], [3, 4]], ["7", "8"])
    assert read_for_model(write("1,2\n"), 2, None, source)[0].tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="4 columns, but the model needs 2 features"):
        read_for_model(write("1,2,3,4\n"), 2, None, source)


def test_falling_back_from_names_to_positions_is_announced(write):
    with pytest.warns(UserWarning, match=r"no header.*'width', 'depth'"):
        np.testing.assert_array_equal(read_for_model(write(BODY), 2, NAMES, SOURCE)[0], X)
