"""Covariances of least-squares coefficients: classical, robust, clustered and serial."""
