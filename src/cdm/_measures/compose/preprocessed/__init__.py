"""A measure behind a transformer."""
