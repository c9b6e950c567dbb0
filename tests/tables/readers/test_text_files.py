import bz2
import gzip
import io
import lzma
import sys

import pytest
from reading import contents, read

CLEAN = "width,depth,kind\n1.5,-2,café\n0.25,30,tea\n4,0.5,café\n"
BODY = CLEAN.partition("\n")[2]
COLUMNS = {"width": [1.5, 0.25, 4], "depth": [-2, 30, 0.5]}
LABELS = ["café", "tea", "café"]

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
    "blank lines around": f"\n,,\n{CLEAN}\n\n",
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas on rows only": "width,depth,kind\n" + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.strip().replace("\n", "\n,"),
    "title": "Drinks of 2024\n\n" + CLEAN,
    "padded title": "Drinks,,\n" + CLEAN,
    "comment": "# exported on Monday\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "spaces after quotes": CLEAN.replace("1.5,", '"1.5" , ').replace("tea", '"tea" '),
    "export details": "Exported:,2024-01-01\nBy:,Ann\n\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "nul after a value": CLEAN.replace("tea", "tea\0"),
    "pandas' row names": ",width,depth,kind\n0,1.5,-2,café\n1,0.25,30,tea\n2,4,0.5,café\n",
    "R's row names": "width,depth,kind\n1,1.5,-2,café\n2,0.25,30,tea\n3,4,0.5,café\n",
}


def assert_is_clean(data):
    assert contents(data) == COLUMNS
    assert (data.target.name, data.target.labels().tolist()) == ("kind", LABELS)


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_file_as_people_save_it_reads_like_the_clean_one(write, content):
    assert_is_clean(read(write(content)))


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("title", "Skipped 1 line above the table: 'Drinks of 2024'"),
        ("windows-1252", "--encoding"),
        ("pandas' row names", "first column has no name"),
    ],
)
def test_what_was_assumed_is_noted(write, name, note):
    [found] = read(write(SAME_TABLE[name])).notes
    assert note in found
    assert read(write(CLEAN)).notes == []


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files_whatever_their_name(write, module):
    packed = module.compress(CLEAN.encode())
    assert_is_clean(read(write(packed)))
    with pytest.raises(ValueError, match="damaged or cut short"):
        read(write(packed[:-9]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(CLEAN.encode()))))
    assert_is_clean(read("-"))
    assert not sys.stdin.closed


def test_an_accent_that_comes_late_still_tells_the_encoding(write):
    text = "a,y\n" + f"1,{'tea' * 99}\n" * 4000 + "2,café\n"
    assert read(write(text.encode("cp1252"))).target.labels()[-1] == "café"
    with pytest.raises(ValueError, match=r"line 4002: .* --encoding"):
        read(write(text.encode("cp1252")), encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("mac-roman"), {"encoding": "mac-roman"}),
        (CLEAN.replace(",", ":"), {"delimiter": ":"}),
        (CLEAN.replace(",", "\t"), {"delimiter": "tab"}),
        (CLEAN.replace("\n", "\ncm,cm,\n", 1) + '"1,2\n', {"skip_lines": "2,6-9"}),
    ],
)
def test_options_settle_how_to_read(write, content, options):
    assert_is_clean(read(write(content), **options))


@pytest.mark.parametrize(
    "options",
    [{"delimiter": ";;"}, {"decimal": "x"}, {"encoding": "zip"}, {"skip_lines": "3-1"}],
    ids=str,
)
def test_a_bad_option_names_its_flag(options):
    with pytest.raises(ValueError, match=f"--{next(iter(options)).replace('_', '-')} takes"):
        read("unread.csv", **options)


def test_without_a_header_columns_are_numbered(write):
    assert contents(read(write(BODY))) == {"1": COLUMNS["width"], "2": COLUMNS["depth"]}
    data = read(write("a,1,2\nb,3,4\n"), target="1")
    assert (contents(data), list(data.target.labels())) == ({"2": [1, 3], "3": [2, 4]}, ["a", "b"])


def test_a_first_row_with_gaps_is_no_title(write):
    assert len(read(write("1,,,0\n2,3,4,1\n5,6,7,0\n"))) == 3


def test_a_table_of_words_has_a_header_unless_its_first_row_recurs(write):
    rows = "ham\tsee you at noon\nspam\twin a big prize now\nham\ton my way home\n"
    assert read(write("label\ttext\n" + rows)).inputs.names == ["text"]
    data = read(write(rows))
    assert (len(data), data.target.name) == (3, "1")  # free text is never the default target


def test_a_doubtful_first_row_needs_a_flag(write):
    path = write("19,20,total\n1,2,3\n4,5,9\n")
    with pytest.raises(ValueError, match=r"line 1: .* --header or --no-header"):
        read(path)
    assert read(path, header=True).inputs.names == ["19", "20"]
    assert read(path, target="total").inputs.names == ["19", "20"]
    assert len(read(path, header=False)) == 3


def test_the_numbers_that_pandas_gives_columns_are_not_taken_for_data(write):
    assert len(read(write("0,1,2,y\n5,6,7,1\n8,9,1,0\n"))) == 2
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(write("0,1,2,3\n5,6,7,1\n8,9,1,0\n"))


@pytest.mark.parametrize(
    ("content", "options", "texts"),
    [
        ('t,y\n"a\n""b"", c",0\nd,1\n', {}, ['a "b", c', "d"]),
        ('t,y\n"a \\"b\\" c",0\nd,1\n', {}, ['a "b" c', "d"]),
        ('t\ty\n"a" b\t0\n"c\t1\n', {}, ['"a" b', '"c']),
        ('t,y\n"a" b,0\n"c,1\n', {"quotes": False}, ['"a" b', '"c']),
        ("t,y\n" + "a" * 200_000 + ",0\nb,1\n", {}, ["a" * 200_000, "b"]),
    ],
    ids=["doubled", "backslashes", "plain tsv", "no quotes", "long"],
)
def test_quoting(write, content, options, texts):
    assert contents(read(write(content), "y", **options)) == {"t": texts}


def test_dates_with_spaces_do_not_make_spaces_the_delimiter(write):
    path = write("when,y\n10 Jan 2024 07:00,1.5\n11 Jan 2024 08:00,2.5\n")
    assert contents(read(path)) == {"when": ["2024-01-10T07:00:00", "2024-01-11T08:00:00"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n" + CLEAN.replace("\n", "\n\n,,\n"), "left out 8 blank rows; the first is line 3"),
        (CLEAN + "Total,28.5,\n", "left out 1 row with a total .* 'Total' on line 5"),
        (CLEAN + "3,3,?\n", "left out 1 of 4 rows for having no 'kind'; the first is line 5"),
        (CLEAN.replace("tea\n", "tea\nwidth,depth,kind\n"), "line 4: the header comes again"),
    ],
)
def test_no_row_is_left_out_in_silence(write, content, message):
    with pytest.warns(UserWarning, match=message):
        assert_is_clean(read(write(content)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "has no rows"),
        ("a,b\n", "column names on line 1, but no rows"),
        ("a\n1\n2\n", "only one column"),
        ("a,y\n1,\n2,\n", "'y' has no values"),
        ("a,b,y\n1,2,0\n\n3,1\n", "line 4: expected 3 values, .* found 2. .* --skip-lines 4"),
        ("a,b,y\n1,2,0\n3,4,5,1\n", "line 3: expected 3 values, .* found 4"),
        ("1,2,0\n3,1\n4,5,1\n", "line 2: expected 3 values"),
        ('a,y\n"1\n\n",0\n2\n3,1\n', "line 5: expected 2 values"),
        ("a,b,y\nkg,,\n1,2,0\n3,4,1\n", "lines 1 and 2 both .* --skip-lines"),
        ("a,a,y\n1,2,0\n", "columns 1 and 2 are both named 'a'"),
        ('a,y\n1,"b\n' + "2,c\n" * 50_000, "line 2: a quote is left open"),
        ('a,y\n1,"b\n2,c\n3,"d\n', "line 2: a quote is left open"),
        ("a,y\n1,猫猫\n2,猫".encode()[:-1], "cut short"),
        (bytes(range(256)) * 4, "binary"),
        (bytes(100), "binary"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_bad_input_is_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content))


@pytest.mark.parametrize("names", [{"target": "dept"}, {"kinds": {"dept": "ignore"}}])
def test_a_misspelt_column_gets_the_nearest_names(write, names):
    with pytest.raises(ValueError, match=r"no column 'dept'\. The nearest names are 'depth'"):
        read(write(CLEAN), **names)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"columns": 2}, "limit of 2 columns"),
        ({"whole_bytes": 1000}, "limit of 1,000 bytes"),
        ({"line_length": 10}, "line 1: .* limit of 10 characters"),
    ],
)
def test_limits(write, lower_limit, pack, limit, message):
    lower_limit(**limit)
    with pytest.raises(ValueError, match=message):
        read(write(pack((CLEAN + BODY * 99).encode())))
