"""Linear mixed models: their fit, their variances, and the tests of both."""
