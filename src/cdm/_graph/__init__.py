"""Listed pairs of rows with log odds, and the groups that follow from them."""
