"""The linear engine: one Newton driver for any loss and penalty, and quick starts for it."""
