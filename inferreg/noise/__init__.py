"""Noise with a structure: random effects, and their likelihood."""
