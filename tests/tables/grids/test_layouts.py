"""Titles, comments and headers as other programs write them."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from reading import contents, read

from widemargin.tables.dataset import read_chunks

TABLE = {"mass": [1.5, 2.5, 4, 8, 3], "length": [7, 9, 6, 2, 5], "cost": [10, 30, 20, 50, 40]}
FRAME = pd.DataFrame(TABLE)
HEADER, *ROWS = FRAME.to_csv(index=False).splitlines()
TOWNS = ["Le Mans", "Oslo", "Rio, Brazil", "Oslo", "Le Mans"]


def everything(data, **options):
    return contents(read(data, needs_target=False, **options))


def text(*lines):
    return "\n".join(lines) + "\n"


def saved(**options):
    np.savetxt(stream := io.StringIO(), FRAME.to_numpy(), **options)
    return stream.getvalue()


SAME_TABLE = {
    "comments everywhere": text("# a", HEADER, "# b", *ROWS[:2], "#c", *ROWS[2:], "## d"),
    "a comment with as many commas": text(HEADER, ROWS[0], "# wet, cold, dark", *ROWS[1:]),
    "a comment with an open quote": text(HEADER, '# see,"Notes', *ROWS),
    "a row commented out": text(HEADER, "#9,9,9", *ROWS, "# 8,8,8"),
    "comments padded by a spreadsheet": text(HEADER, "# first,,", *ROWS),
    "pages of comments": text(*["# one, two"] * 400, "", HEADER, *ROWS),
    "comments like a header": text("# one, two, three", HEADER, *ROWS),
    "savetxt": saved(header="mass length cost", footer="that is all"),
    "savetxt with a title": saved(header="Run 4\nmass length cost\n---- ---- ----"),
    "savetxt with commas": saved(header=HEADER, delimiter=","),
    "savetxt with tabs": saved(header=HEADER.replace(",", "\t"), delimiter="\t", comments="#"),
    "savetxt with commas in the header only": saved(header="mass, length, cost"),
    "R's row names": text('"mass" "length" "cost"')
    + text(*(f'"car {k}" {row.replace(",", " ")}' for k, row in enumerate(ROWS))),
    "R's row names with tabs": text(HEADER, *(f"g{k},{r}" for k, r in enumerate(ROWS))).replace(
        ",", "\t"
    ),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_reads_like_the_clean_file_for_training_and_later(write, content):
    assert everything(write(content)) == TABLE
    [chunk] = read_chunks(write(content), read(FRAME, needs_target=False).schema)
    assert contents(chunk) == TABLE


def test_comments_are_counted(write):
    assert read(write(SAME_TABLE["comments everywhere"])).notes == ["Skipped 4 comment lines."]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("colour,y\n#ff0000,1\nred,2\n# 7,3\n", {"colour": ["#ff0000", "red", "# 7"]}),
        ("colour,y\n#f00,1\n# a comment\n#00f,2\n", {"colour": ["#f00", "#00f"]}),
        ("t,y\nup,1\n#down,2\nleft,3\n", {"t": ["up", "#down", "left"]}),
        ("x,y\n1,1\n#N/A,2\n3,3\n", {"x": [1, None, 3]}),
        ("#,y\n7,1\n9,2\n", {"#": [7, 9]}),
        ("# of rooms,y\n7,1\n9,2\n", {"# of rooms": [7, 9]}),
        ('t,y\n"a\n# ""b"" c",1\nd,2\n', {"t": ['a # "b" c', "d"]}),
    ],
)
def test_a_hash_that_starts_no_comment(write, content, first):
    assert contents(read(write(content), "y")) == first


@pytest.mark.parametrize("quoted", [True, False])
def test_words_between_spaces(write, quoted):
    towns = TOWNS if quoted else ["a", "b", "c", "b", "a"]
    mark = '"' * quoted
    rows = (f"{mark}{t}{mark} {mark}k{mark} {n}" for t, n in zip(towns, TABLE["cost"], strict=True))
    found = everything(write(text("town kind cost", *rows)))
    assert found == {"town": towns, "kind": ["k"] * 5, "cost": TABLE["cost"]}


@pytest.mark.parametrize("gap", ["\t", "   "])
def test_aligned_numbers_before_a_quoted_name(write, gap):
    cells = zip([1.5, "?", 4, 8, 3], TABLE["length"], TOWNS, strict=True)
    found = everything(write(text(*(f'{a:<7}{b}{gap}"{town}"' for a, b, town in cells))))
    assert found == {"1": [1.5, None, 4, 8, 3], "2": TABLE["length"], "3": TOWNS}


@pytest.mark.parametrize("periods", [("1999", "2000"), ("2010", "2005"), ("1/22/20", "1/23/20")])
def test_years_and_dates_as_names_below_a_title(write, periods):
    titles = '"Source","A survey",', "", '"Updated","2021-03-04",', ""
    header = '"Land","Code","Unit","{}","{}",'.format(*periods)
    rows = (f'"L{k}","C{k}","t","{"" if k < 3 else k}","{k / 2}",' for k in range(5))
    found = everything(write(text(*titles, header, *rows)))
    assert list(found) == ["Land", "Code", "Unit", *periods]
    assert found[periods[0]] == [None, None, None, 3, 4]


def test_spaces_after_commas_are_no_delimiter(write):
    assert everything(write('n, t\n1, "a b"\n2, "c"\n3, "c"\n'))["t"] == ["a b", "c", "c"]


def test_one_year_above_other_figures_needs_a_flag(write):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(write(text("Land,2020", *(f"L{k},{k}.5" for k in range(6)))))


def test_years_above_years_are_data(write):
    assert everything(write("2003,2004\n1976,1976\n1990,2001\n"))["1"] == [2003, 1976, 1990]


def with_levels(columns, index):
    return FRAME.set_axis(pd.MultiIndex.from_tuples(columns), axis=1).set_axis(index)


DAYS = pd.date_range("2022-03-01", periods=5, name="Date")
AGGREGATES = [("mass", "mean"), ("mass", "max"), ("cost", "mean")]
LEVELS = {
    "one share": ([("Low", "X"), ("High", "X"), ("Close", "X")], ["Low", "High", "Close"]),
    "two shares": ([("Low", "X"), ("Low", "Y"), ("Close", "X")], ["Low X", "Low Y", "Close X"]),
    "aggregates": (AGGREGATES, ["mass mean", "mass max", "cost mean"]),
    "years": (
        [("sold", "2020"), ("sold", "2021"), ("cost", "2020")],
        ["sold 2020", "sold 2021", "cost 2020"],
    ),
    "three levels": (
        [("a", "b", "c"), ("a", "b", "d"), ("e", "f", "c")],
        ["a b c", "a b d", "e f c"],
    ),
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("columns", "names"), LEVELS.values(), ids=LEVELS)
def test_a_header_of_several_levels(tmp_path, suffix, columns, names):
    frame, path = with_levels(columns, DAYS), tmp_path / f"a.{suffix}"
    frame.columns.names = ["Price", "Ticker", "More"][: frame.columns.nlevels]
    frame.to_csv(path) if suffix == "csv" else frame.to_excel(path)
    days = [day.isoformat() for day in DAYS]
    assert everything(path) == {"Date": days} | dict(zip(names, TABLE.values(), strict=True))
    for training, later in (path, frame), (frame, path):
        [chunk] = read_chunks(later, read(training, needs_target=False).schema)
        assert list(contents(chunk).values()) == [days, *TABLE.values()]


@pytest.mark.parametrize("index", [True, False])
def test_two_levels_without_a_named_index(write, index):
    found = everything(write(with_levels(AGGREGATES, range(5)).to_csv(index=index)))
    assert found == dict(zip(LEVELS["aggregates"][1], TABLE.values(), strict=True))


@pytest.mark.parametrize("cell", ["XFD1", "A1048576", "XFD1048576"])
def test_a_far_cell_with_only_a_style(tmp_path, lower_limit, cell):
    lower_limit(sheet_cells=100)
    book = openpyxl.Workbook()
    for row in [list(TABLE), *FRAME.to_numpy().tolist()]:
        book.active.append(row)
    book.active[cell].font = openpyxl.styles.Font(italic=True)
    book.create_sheet("Metadata - Units").append(["mass", "kg"])
    book["Metadata - Units"].append(["cost", "EUR"])
    book.save(path := tmp_path / "a.xlsx")
    assert everything(path) == TABLE
