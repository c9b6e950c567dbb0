"""A later file, read as the training file was."""

import tracemalloc

import pytest
from reading import contents, read

from widemargin.tables.dataset import read_chunks
from widemargin.tables.grids import limits
from widemargin.tables.grids.options import ReadOptions

TRAINING = "id,width,code,kind\n1,1.5,a,tea\n2,0.25,7,café\n3,4,b,tea\n"


@pytest.fixture
def later(write):
    def later(content, training=TRAINING, trained_target=None, **settings):
        schema = read(write(training, "training.csv"), trained_target).schema
        return list(read_chunks(write(content), schema, **settings))

    return later


def test_columns_are_matched_by_name_and_others_may_hold_anything(later):
    [chunk] = later("note,Code,WIDTH\n1,a,2\nx,b,?\n")
    assert contents(chunk) == {"width": [2, None], "code": ["a", "b"]}
    with pytest.raises(ValueError, match=r"no column 'width'\. The nearest names are 'widht'"):
        later("widht,code\n1,a\n")
    with pytest.raises(ValueError, match="no column 'kind'"):
        later("width,code\n1,a\n", needs_target=True)
    assert contents(later("code\na\n", columns=["code"])[0]) == {"code": ["a"]}


@pytest.mark.usefixtures("small_chunks")
def test_every_chunk_has_the_kinds_of_training(later):
    with pytest.warns(UserWarning, match="1 blank row"):
        chunks = later("width,code\n?,7\n\n2,\n")
    assert [[c.kind for c in chunk.inputs.columns] for chunk in chunks] == [
        ["number", "category"]
    ] * 2
    assert [chunk.places.numbers.tolist() for chunk in chunks] == [[2], [4]]
    with pytest.raises(ValueError, match=r"line 3, column 'width': 'wide' .* in training"):
        later("width,code\n1,a\nwide,b\n")


@pytest.mark.usefixtures("small_chunks")
def test_a_decimal_mark_holds_through_the_file(later):
    chunks = later("width;code\n0,5;a\n1.234;a\n")
    assert [contents(chunk)["width"] for chunk in chunks] == [[0.5], [1234]]
    with pytest.raises(ValueError, match=r"line 3, .* but '0,5' on line 2"):
        later("width;code\n0,5;a\n0.5;a\n")


@pytest.mark.usefixtures("small_chunks")
def test_doubtful_dates_are_read_as_in_training_and_never_both_ways(later):
    training = "day,y\n31/01/2024,0\n01/02/2024,1\n"
    assert contents(later("day\n03/04/2024\n", training)[0]) == {"day": ["2024-04-03T00:00:00"]}
    [chunk] = later("day\n03/04/2024\n", training, options=ReadOptions(day_first=False))
    assert contents(chunk) == {"day": ["2024-03-04T00:00:00"]}
    with pytest.raises(ValueError, match=r"line 3, .* earlier rows were read with the day first"):
        later("day\n03/04/2024\n03/14/2024\n", training)


def test_marks_for_gaps_are_remembered(write):
    schema = read(write("a,y\n1,0\n-1,1\n"), missing=["-1"]).schema
    assert contents(next(read_chunks({"a": [-1, 2]}, schema))) == {"a": [None, 2]}


def test_without_names_the_target_is_where_it_was_in_training(later):
    training = "7,1,2\n8,3,4\n"
    [chunk] = later("9,5,6\n", training, "1", needs_target=True)
    assert (contents(chunk), chunk.target.labels().tolist()) == ({"2": [5], "3": [6]}, [9])
    assert contents(later("5,6\n", training, "1")[0]) == {"2": [5], "3": [6]}
    assert contents(later("9,,6\n", training, "1")[0]) == {"2": [None], "3": [6]}
    with pytest.raises(ValueError, match="not clear whether it includes the target"):
        later("9,5,\n", training, "1")
    with pytest.raises(ValueError, match="4 columns, but the model needs 2"):
        later("1,2,3,4\n", training, "1")


def test_falling_back_from_names_to_positions_is_announced(later):
    with pytest.warns(UserWarning, match=r"no header.*'id', 'width', 'code'"):
        assert contents(later("9,2.5,a\n")[0]) == {"width": [2.5], "code": ["a"]}


@pytest.mark.parametrize("header", ["", "label\ttext\n"])
def test_messages_one_a_line_keep_their_commas(later, header):
    training = header + "ham\tsee you at noon\nspam\twin a big prize\nham\ton my way home\n"
    messages = ["well, see you", "yes, yes, soon", "call me, please"]
    [chunk] = later(header[6:] + "\n".join(messages), training)
    assert list(contents(chunk).values()) == [messages]


@pytest.mark.usefixtures("small_chunks")
def test_rows_without_an_answer_are_predicted_but_not_scored(later):
    content = "width,code,kind\n1,a,\n2,a,tea\n3,a,?\n"
    assert len(later(content)) == 3
    with pytest.warns(UserWarning, match="left out 2 of 3 rows") as caught:
        assert len(later(content, needs_target=True)) == 1
    assert len(caught) == 1


def test_a_long_file_has_no_size_limit_and_takes_no_more_memory(write, lower_limit, monkeypatch):
    schema = read(write(TRAINING)).schema
    lower_limit(whole_bytes=1000)
    monkeypatch.setattr(limits, "CHUNK_CELLS", 1000)

    def peak(rows):
        path = write("width,code\n" + f"1.5,{'a' * 400}\n" * rows)
        tracemalloc.start()
        try:
            assert sum(map(len, read_chunks(path, schema))) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(60_000) < 1.2 * peak(12_000)
