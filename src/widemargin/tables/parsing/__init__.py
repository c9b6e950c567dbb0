"""Decides what each column holds, and turns its cells into values."""
