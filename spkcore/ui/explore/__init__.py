"""The Explore page: one back end, its error rates and its diagnostics."""
