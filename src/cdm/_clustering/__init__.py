"""Agglomerative clustering on a measure's similarities.

``estimator`` checks arguments and ``rules`` decides which clusters merge. The mean similarities
that it asks for come from ``matrix`` while all pairs fit in memory, and from ``graph`` beyond.
"""
