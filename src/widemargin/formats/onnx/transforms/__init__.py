"""A table's raw columns to its features, as `widemargin.features` makes them."""
