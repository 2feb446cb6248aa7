"""The base classes of `Library`. Each adds one kind of operation to the one before."""
