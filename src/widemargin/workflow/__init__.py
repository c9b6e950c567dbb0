"""From a table to a result: a chosen and fitted model, outliers, or a forecast."""
