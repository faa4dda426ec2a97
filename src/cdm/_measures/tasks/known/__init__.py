"""Tasks that are given as functions or fitted estimators."""
