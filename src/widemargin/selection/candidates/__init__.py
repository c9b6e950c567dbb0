"""The models that `fit` can try, each a `Candidate`."""
