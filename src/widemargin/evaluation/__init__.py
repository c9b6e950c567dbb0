"""How rows are split and predictions are scored, with calibration and intervals."""
