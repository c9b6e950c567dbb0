"""What every layer may use: warnings, progress, checks of arrays, and values in blocks."""
