"""Tunes the candidate models of a table, compares them, and refits the winner."""
