"""The methods of inference: one class for each `method`."""
