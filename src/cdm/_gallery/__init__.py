"""Enrolled entries, and the questions that can be asked of them."""
