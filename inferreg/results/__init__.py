"""The plain records of an analysis, which are the only input of every output format."""
