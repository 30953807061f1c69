"""Describes outlined regions, and turns them into findings and a verdict."""
