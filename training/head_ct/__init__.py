"""Training of the blood network and the region rules."""
