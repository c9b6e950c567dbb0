"""`explain`: Shapley values by the columns and words that a user knows."""
