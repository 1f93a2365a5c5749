"""The records that every layer passes on: label tables, corpora, vector sets and trials."""
