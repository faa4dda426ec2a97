"""Classifying rows that share a style: the model, its estimation, and the estimator."""
