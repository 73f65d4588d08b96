"""Studies of the fits: their comparison, the coverage audit and the cross-check."""
