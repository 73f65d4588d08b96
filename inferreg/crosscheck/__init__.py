"""Fits checked against statsmodels, and against the rows themselves."""
