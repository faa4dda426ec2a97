"""The typed face of the core: encoded items, lazy score matrices, and what can be asked of them."""
