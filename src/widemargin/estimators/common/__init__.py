"""What the estimators share: the frame of a fit, and checks of parameters and data."""
