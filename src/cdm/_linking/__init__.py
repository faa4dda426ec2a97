"""Pairs as a result: linking two tables, the doubtful pairs, and sheets for review."""
