"""The rows in use as blocks of numbers, their folds, and new rows in the same form."""
