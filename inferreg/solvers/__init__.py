"""Optimisation: arrays in, arrays out."""
