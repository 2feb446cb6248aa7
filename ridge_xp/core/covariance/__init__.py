"""The covariance of the errors: one class for each `cov_type`."""
