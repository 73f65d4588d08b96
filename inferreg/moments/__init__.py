"""Weighted cross-products, which are all that a Gaussian linear model sees of its data."""
