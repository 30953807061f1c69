"""Segmenting one picture by any method: `readroom segment`, `readroom compare`, and what HTTP calls."""
