"""Estimation in NumPy and SciPy: plain functions of arrays, with no estimator state."""
