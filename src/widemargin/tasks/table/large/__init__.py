"""The fit of a folder or a Dask frame, whose rows are never all in memory."""
