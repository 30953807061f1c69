"""Fuzzy c-means and its semi-supervised descendants. Memberships and priors are (clusters, pixels)."""
