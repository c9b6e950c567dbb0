"""scikit-learn's own SVM tests, run from its installed package with our classes swapped in."""

import os
import subprocess
import sys
from pathlib import Path


def test_they_pass_but_for_the_listed_differences(tmp_path):
    modules = "sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    options = "-q", "-p", "swapping", "-p", "no:cacheprovider", "--tb=short", "--pyargs"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *modules],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
