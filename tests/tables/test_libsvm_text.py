import numpy as np
import pytest

from widemargin.tables.dataset import Source, read_for_model, read_for_training

CLEAN = "+1 1:0.5 3:-2\n-1 2:1e1\n+1\n"


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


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
    data = read_for_training(write(content))
    assert data.X.toarray().tolist() == [[0.5, 0, -2], [0, 10, 0], [0, 0, 0]]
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
        read_for_training(write(f"# comment\n1 1:1\n\n{line}\n1 1:1\n"))


def test_a_csv_with_times_is_not_taken_for_libsvm(write):
    path = write("when,a\n2024-01-01 10:30,1\n")
    assert read_for_model(path, 1, ["a"], Source())[0].tolist() == [[1]]


def test_a_target_flag_is_refused(write):
    with pytest.raises(ValueError, match="Drop --target"):
        read_for_training(write(CLEAN), target="y")


def test_a_narrower_file_is_padded(write):
    X, _ = read_for_model(write("1 1:7\n"), 3, None, Source(first_index=1))
    assert X.toarray().tolist() == [[7, 0, 0]]


def test_features_that_the_model_lacks_become_their_joint_length(write):
    X, _ = read_for_model(write("1 0:3 2:-7 900:-4\n1 1:2\n"), 2, None, Source(first_index=1))
    np.testing.assert_array_equal(X.toarray(), [[0, -7, 5], [2, 0, 0]])


def test_counting_from_zero_is_remembered(write):
    source = read_for_training(write("1 0:1 1:1\n")).source
    assert read_for_model(write("1 1:7\n"), 2, None, source)[0].toarray().tolist() == [[0, 7]]
