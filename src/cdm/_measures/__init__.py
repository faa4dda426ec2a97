"""One folder a family, each with its estimator, its scorer and its fitting."""
