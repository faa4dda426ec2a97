"""Classes that differ in spread as well as in mean."""
