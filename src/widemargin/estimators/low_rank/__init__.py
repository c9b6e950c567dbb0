"""Kernel SVMs on a few landmarks."""
