"""The operations that solvers are written against, `Gram` and `Design`, for each machine."""
