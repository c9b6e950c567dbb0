"""Files and frames to typed columns (`dataset`), and columns to features (`features`)."""
