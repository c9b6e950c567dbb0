"""The linear engine: losses, penalties and one Newton driver."""
