"""Held-out classes: one sampler, one judge and one calibrator, for every family."""
