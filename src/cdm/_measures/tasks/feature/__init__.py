"""One feature at a time."""
