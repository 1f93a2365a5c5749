"""The Compare page: several systems on the same trials, and the tables of the two papers."""
