"""Projections from embeddings to embeddings: the LDA family, Fishervoice, PCA, WCCN and NAP."""
