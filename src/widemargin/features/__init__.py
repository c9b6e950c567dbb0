"""From typed columns to features, with a file for each transform."""
