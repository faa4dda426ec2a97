"""Held-out classes: how they are drawn, judged and made into trials, for every family."""
