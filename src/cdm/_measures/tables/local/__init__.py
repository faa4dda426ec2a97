"""Estimated around each query."""
