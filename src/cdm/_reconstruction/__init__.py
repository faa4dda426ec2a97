"""The Bayes classifier, recovered from the probability that two rows share a class."""
