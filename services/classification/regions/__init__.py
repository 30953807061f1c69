"""Regions of a 2-D label picture: their runs, boundaries and descriptors."""
