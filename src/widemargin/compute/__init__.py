"""The compile policy, vector arithmetic, threads, and rows of either layout."""
