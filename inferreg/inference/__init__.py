"""Uncertainty: likelihood, covariances, tests, diagnostics and intervals."""
