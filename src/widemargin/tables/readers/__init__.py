"""Each format of file or frame as a grid of cells.

None of the libraries is given a URL or loads an extension. Each was chosen for a reason:

- chardet decoded all of 138 small tables that were mostly digits. charset-normalizer misread 18.
- CleverCSV chose the wrong delimiter for 2 of 46 awkward files, DuckDB for 7 and `csv.Sniffer` for
  19. Polars does not detect one.
- Python's `csv` streams, and gives the line of every row. DuckDB silently read a file with a title
  and a ragged row as one column.
- PyArrow converts a whole column at once, and takes any frame without depending on its library.
- python-calamine gives each cell its own type, so titles and headers are found as in a CSV.
  fastexcel wraps the same reader, but gives a column one type.
- Python's `json` lets a column mix numbers and text, which PyArrow's reader refuses.
- liac-arff streams, and reads sparse rows and strings, which SciPy's reader does not.
- `zipfile` and `tarfile` unpack a member in memory, and never to disk.
- deltalake reads checkpoints as well as commits. It is large, so it is an extra.

Folders are listed without `pyarrow.dataset`, which reads `code=007` as 7, skips `_key=value`, puts
part 10 before part 2, and lists files again through a link that loops.
"""
