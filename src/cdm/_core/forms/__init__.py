"""Forms: matrices of scores that are computed a tile at a time."""
