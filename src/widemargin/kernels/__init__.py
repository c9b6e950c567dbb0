"""The kernels, each in a file of its own, and sums of them."""
