import numpy as np
import pytest
from reading import read

from widemargin.tables.dataset import read_chunks

CLEAN = "+1 1:0.5 3:-2\n-1 2:1e1\n+1\n"


def later(write, content, training):
    return [
        chunk.inputs for chunk in read_chunks(write(content), read(write(training, "t")).schema)
    ]


SAME_ROWS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "tabs and stray spaces": CLEAN.replace(" ", " \t ").replace("\n", " \n  "),
    "comments and blank lines": "# made by hand, café\n\n" + CLEAN.replace("\n", " # 9:9\n\n"),
    "query ids": CLEAN.replace("1 ", "1 qid:4 "),
    "counting from zero": "1 0:0.5 2:-2\n-1.0 1:10\n1\n",
}


@pytest.mark.parametrize("content", SAME_ROWS.values(), ids=SAME_ROWS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(write, content):
    data = read(write(content))
    assert data.inputs.toarray().tolist() == [[0.5, 0, -2], [0, 10, 0], [0, 0, 0]]
    assert data.target.labels().tolist() == [1, -1, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cat 1:2", "the label 'cat' is not a finite number"),
        ("nan 1:2", "the label 'nan' is not a finite number"),
        ("1,2 1:2", "only one label"),
        ("1:2 2:3", "no label"),
        ("1 1:2 3", "expected index:value .* '3'"),
        ("1 -1:2", "expected index:value .* '-1:2'"),
        ("1 1:", "the value '' at index 1"),
        ("1 1:2,5", "the value '2,5' at index 1"),
        ("1 4:inf", "the value 'inf' at index 4"),
        ("1 5:1 2:1", "index 2 follows index 5"),
        ("1 2:1 2:1", "index 2 follows index 2"),
        ("1 2000000000:1", "past the limit"),
        ("1 99999999999999999999999:1", "past the limit"),
    ],
)
def test_a_malformed_line_is_named(write, line, message):
    with pytest.raises(ValueError, match=f"line 4: .*{message}"):
        read(write(f"# comment\n1 1:1\n\n{line}\n1 1:1\n"))


@pytest.mark.parametrize(
    "content",
    [
        "when,a\n2024-01-01 10:30,1\n",
        "a\twhen\n1\t10:30\n2\t11:30\n",
        "a\t1:1 at noon\n" + "b\tno\n" * 3,
    ],
)
def test_a_table_with_times_is_not_taken_for_libsvm(write, content):
    assert read(write(content)).schema.sparse_width is None


def test_a_target_flag_is_refused(write):
    with pytest.raises(ValueError, match="Drop --target"):
        read(write(CLEAN), target="y")


def test_a_narrower_file_is_padded(write):
    assert later(write, "1 1:7\n", CLEAN)[0].toarray().tolist() == [[7, 0, 0]]


def test_features_that_the_model_lacks_become_their_joint_length(write):
    [X] = later(write, "1 2:-7 3:3 900:-4\n1 1:2\n", "1 2:1\n")
    np.testing.assert_array_equal(X.toarray(), [[0, -7, 5], [2, 0, 0]])


def test_counting_from_zero_is_remembered(write):
    assert later(write, "1 1:7\n", "1 0:1 1:1\n")[0].toarray().tolist() == [[0, 7]]


@pytest.mark.usefixtures("small_chunks")
def test_chunks_add_up_to_the_whole(write):
    whole = read(write(CLEAN)).inputs.toarray().tolist()
    assert whole == [[0.5, 0, -2], [0, 10, 0], [0, 0, 0]]
    assert [X.toarray().tolist() for X in later(write, CLEAN, CLEAN)] == [[row] for row in whole]


def test_empty_lines_are_counted_in_a_note(write):
    path = write("+1 1:1\n\n# a comment\n-1 1:2\n  \n")
    found, notes = read(path), ["Skipped 2 empty lines; the first is line 2."]
    assert found.notes == next(read_chunks(path, found.schema)).notes == notes
    assert read(write(CLEAN)).notes == []
