"""The canonical distance: the expected loss over a set of tasks."""
