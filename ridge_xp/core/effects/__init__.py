"""Fixed effects: the projection of the rows off dummies that are never formed."""
