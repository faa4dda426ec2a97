"""The canonical distance for tables of known classes."""
