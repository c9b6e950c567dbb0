"""What a user asks of a table: a model, its outliers, a forecast, or a smaller model."""
