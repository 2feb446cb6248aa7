"""The small arrays that stand for the data: moments, the penalty and the spectrum."""
