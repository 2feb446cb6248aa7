"""Tests, intervals and variances of a fitted model: one class for each `method`."""
