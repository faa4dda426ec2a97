"""Tasks whose class probabilities are estimated."""
