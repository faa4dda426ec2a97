"""Groups of rows, from a measure's similarities.

``estimator`` checks arguments, and ``grouping`` says which pairs are weighed: each row's nearest
(``procedure``), those that a scorer of records proposes (``listed``), or those across two tables
(``linking``). ``bounds`` then brings the number of groups into range.
"""
