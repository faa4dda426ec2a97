"""Encoded entries and the scans over them. Galleries, neighbours and clustering build on it."""
