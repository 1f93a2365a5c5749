"""The papers' baseline systems, which score a recording's frames or Baum-Welch statistics and not an embedding."""
