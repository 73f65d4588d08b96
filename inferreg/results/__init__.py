"""The saved format: plain records, which are the only input of every output format."""
