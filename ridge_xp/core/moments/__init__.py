"""The reduction of rows to moments, and the merging of moments."""
