"""Runs the steps of an analysis, and gathers what they find into `Results`."""
