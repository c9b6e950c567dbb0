"""Sequential minimal optimisation on a block of the kernel matrix: `steps` has the loop."""
