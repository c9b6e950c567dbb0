"""Learns a kernel from small batches of rows: a weight and a warp for each feature."""
