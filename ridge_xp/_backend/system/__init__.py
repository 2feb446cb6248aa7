"""The host's memory and threads, progress bars and optional dependencies."""
