"""Data files to arrays."""
