"""Nearest neighbours under any measure, as scikit-learn estimators."""
