"""Fuzzy clustering, which turns probabilities into outlines."""
