"""The arguments that say how to choose a penalty: splits, scorers and bands."""
