"""The parts of which the reports are put together."""
