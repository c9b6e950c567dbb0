"""Kernel values and matrix products, compiled for this processor."""
