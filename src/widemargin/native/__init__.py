"""Compiled code: its cache, vector arithmetic and threads, and the rows that it reads."""
