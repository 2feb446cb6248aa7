"""The choice of alpha: one class for each criterion, and the search over a grid."""
