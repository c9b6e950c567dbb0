"""scikit-learn's interface to the solvers."""
