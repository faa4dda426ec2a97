"""The Gaussian prior on other features than the columns: a network's, ranks, or a kernel's."""
