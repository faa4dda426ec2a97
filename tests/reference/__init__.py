"""Plain twins of the library, written from the papers. Nothing here imports cdm."""
