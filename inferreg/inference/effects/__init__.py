"""Adjusted means, their contrasts, and average slopes: linear functions of the coefficients."""
