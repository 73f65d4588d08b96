"""Uncertainty after a penalty or a selection."""
