"""The exact kernel SVMs."""
