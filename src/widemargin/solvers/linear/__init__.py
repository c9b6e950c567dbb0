"""The linear engine: losses, penalties, one Newton driver, and least squares."""
