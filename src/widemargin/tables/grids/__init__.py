"""Finds the header and the rows of data, and holds their cells before they have types."""
