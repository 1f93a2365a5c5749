"""Readers and writers of external formats, one module for each."""
