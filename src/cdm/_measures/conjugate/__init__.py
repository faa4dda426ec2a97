"""Conjugate priors, fitted by empirical Bayes."""
