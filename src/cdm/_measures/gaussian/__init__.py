"""A Gaussian prior on class means."""
