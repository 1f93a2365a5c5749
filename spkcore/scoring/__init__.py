"""Scorers from embeddings to scores: cosine, Euclidean, PLDA and heavy-tailed PLDA, and score normalization."""
