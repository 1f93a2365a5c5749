"""Audio to embeddings: GMMs, i-vectors, structured score vectors, supervectors and neural encoders."""
