"""Passes over blocks of rows, the transforms in front of them, and limits on memory."""
