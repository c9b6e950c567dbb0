"""Choosing an SVM's parameters by cross-validation. `search.search` is the way in."""
