"""Adaptive symmetric score normalisation."""
