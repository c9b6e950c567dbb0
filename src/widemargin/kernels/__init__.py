"""Kernel functions, and the operations on a kernel matrix that solvers are written against."""
