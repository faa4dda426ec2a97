"""A mixture of Gaussian priors."""
