"""Readroom from Python."""
