"""Every map from scores to log ratios, and the fitting of each."""
