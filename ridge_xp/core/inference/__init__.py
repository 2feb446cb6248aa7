"""Tests, intervals and variances of a fitted model."""
