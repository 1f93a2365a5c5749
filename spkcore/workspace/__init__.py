"""A user's stored corpora, models, comparisons, enrolments and jobs."""
