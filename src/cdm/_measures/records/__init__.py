"""Records compared field by field: read, encode, find candidates, compare, and weigh by EM."""
