"""The coverage audit."""
