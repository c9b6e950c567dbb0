"""What the text of a cell means: a number, a date, a gap or words."""
