"""What each array library does its own way."""
