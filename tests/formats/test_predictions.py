import numpy as np

from widemargin.formats.predictions import csv_text


def test_numbers_keep_every_digit():
    assert (
        csv_text({"prediction": np.array([-1 / 3, 2])}) == "prediction\n-0.3333333333333333\n2.0\n"
    )


def test_labels_never_become_formulas():
    labels = np.array(["=1+1", "@x", "-a", "+b", "-1.5", "+", "<=50K", "a,b"], object)
    lines = csv_text({"label": labels}).splitlines()[1:]
    assert lines == ["'=1+1", "'@x", "'-a", "'+b", "-1.5", "+", "<=50K", '"a,b"']
