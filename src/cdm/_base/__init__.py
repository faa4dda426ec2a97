"""What all scorers share, and what all estimators share."""
