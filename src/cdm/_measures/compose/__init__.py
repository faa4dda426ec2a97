"""Measures that are built from other measures."""
