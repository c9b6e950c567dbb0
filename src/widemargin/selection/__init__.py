"""Tunes the candidate models of a table, compares them, and refits the winner.

Where a kernel can be learnt, a first round compares the candidates on a few thousand rows, and the
learnt kernel wins if it leads there. Otherwise those that are not clearly beaten are tuned in full.
A kernel model and a linear one that are close are compared again on more rows. Each fold learns its
own kernel, briefly, so that candidate's score is a little low. The held-out rows choose nothing.

To add a candidate:

1. Subclass `Candidate` in a new file of `candidates`. It gives its estimator, the rows that it can
   afford, its tuning, and the head that calibrates it. `recipe` asks for its features, and `suits`
   says on which tables "auto" tries it.
2. List it in `CANDIDATES` (candidates/registry.py). The order breaks ties, simplest first.
3. Add its name to `ModelName` in cli/choices.py, which has its own lists so that --help loads no
   Numba. A new estimator also needs a `_predictor`, and a kind in formats/model_file/kinds.py.
"""
