"""Cross-validation by folds, of rows that can be picked out by number or that come in batches."""
