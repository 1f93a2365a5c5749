"""Scores to log likelihood ratios: fusion, quality measures and the same-channel penalty."""
