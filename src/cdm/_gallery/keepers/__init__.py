"""The three ways in which a gallery keeps the rows of a label, each with its own edits."""
