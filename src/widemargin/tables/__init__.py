"""From a file or a frame to typed columns. The way in is `dataset`."""
