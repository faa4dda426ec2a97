"""Work on rows, before or beside any scoring."""
