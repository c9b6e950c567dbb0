"""Each format of file or frame as a grid of cells."""
