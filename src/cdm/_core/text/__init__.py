"""Words, packed records, and how two cells compare."""
