"""Re-ranking: each row is pulled towards its neighbours in a pool of unlabelled rows."""
