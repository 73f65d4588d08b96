"""The charts. Each function returns a `Chart`, which draws only when asked."""
