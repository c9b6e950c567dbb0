"""Arrays in, a solution with its certificate out. Knows nothing of scikit-learn."""
