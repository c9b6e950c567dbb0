"""Linear models that choose their own penalty by cross-validation."""
