"""The compiled matrix product behind every kernel value.

A band's worth of *target* rows is packed feature by feature, one row to a lane. *Source* rows
stream past it, a strip at a time; the kernel's profile is applied while the strip is still in
the L1 cache. A sparse source visits only its non-zeros, so it costs in proportion to them.

`kernel` is a `Kernel`'s records. Unless it is one plain term, the rows are in its `Packing`.

Each entry is computed by the same operations in the same order wherever it falls in a tile.
So the matrix is exactly symmetric, and does not depend on threads, batches or the cache. The
exception is a sparse distance taken by differences, whose terms are in the band's order.
"""
