"""How well a measure does on labelled rows."""
