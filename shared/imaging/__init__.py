"""Decoding, geometry and filters."""
