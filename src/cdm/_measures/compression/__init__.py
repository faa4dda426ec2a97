"""Evidence from code lengths."""
