"""Counts under a Dirichlet prior."""
