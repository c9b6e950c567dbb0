"""From a file or a frame to typed columns. The way in is `dataset`.

`readers` turns bytes into cells. `grids` finds the header, comments and totals, and leaves the data
alone. `parsing` decides what each column holds, with the recognisers of `cells`, and keeps that as
a `Schema` by which later files are read. `files` does the same for images and documents.
"""
