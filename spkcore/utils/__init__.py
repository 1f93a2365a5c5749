"""Infrastructure with no knowledge of speech: errors, notices, limits, arrays, caches and parallel maps."""
