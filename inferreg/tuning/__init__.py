"""Choosing lambda, or a subset size, by cross-validation."""
