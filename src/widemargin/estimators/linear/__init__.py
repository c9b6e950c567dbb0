"""Linear models with scikit-learn's interface."""
