"""Smooth losses on a kernel, with a ridge penalty: on every row, or on landmarks."""
