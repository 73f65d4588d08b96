"""A table in parts, from memory, a file or Dask, behind one protocol."""
