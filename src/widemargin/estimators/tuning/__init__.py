"""Choosing an SVM's parameters by cross-validation. `search.search` is the way in.

`data` has the folds and subsamples, and `automatic` and `space` the search without a grid. `stage`
divides memory and threads among kernels, and `machines` solves one kernel's pairs for every fold
and C. Those solutions have no certificate. `scoring` gives scorers a stand-in for a fold's model.
"""
