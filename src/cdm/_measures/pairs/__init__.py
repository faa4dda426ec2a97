"""Scores learnt directly from pairs."""
