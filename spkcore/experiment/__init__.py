"""Comparisons, sweeps, error analysis and the two papers' experiments."""
