"""Reading any corpus, splitting it, building its trials and inspecting it; and the built-in corpora."""
