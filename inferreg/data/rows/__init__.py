"""The rows that a model can use: their labels, gaps, levels and order in time."""
