"""The measure that picks the model."""
