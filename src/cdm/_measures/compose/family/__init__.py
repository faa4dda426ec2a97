"""A prior that selects among families."""
