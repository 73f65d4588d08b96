"""Studies of the models: their comparison, and the coverage audit."""
