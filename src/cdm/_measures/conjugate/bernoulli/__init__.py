"""Binary vectors under Beta priors."""
