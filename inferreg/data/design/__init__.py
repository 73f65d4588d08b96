"""The rows that a model uses, as blocks of numbers, and their folds."""
