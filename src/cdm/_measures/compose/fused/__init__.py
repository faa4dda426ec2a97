"""A weighted sum of measures, each of the whole row or of some of its columns."""
