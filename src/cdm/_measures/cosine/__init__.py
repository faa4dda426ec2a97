"""Calibrated cosine, of dense rows, sparse rows, strings and the fields of a table."""
