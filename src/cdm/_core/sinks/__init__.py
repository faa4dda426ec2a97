"""Sinks: what is kept of the tiles."""
