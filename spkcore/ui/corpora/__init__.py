"""The Corpora page: adding and inspecting corpora."""
