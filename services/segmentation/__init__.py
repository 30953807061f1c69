"""Finds anatomy, and the probability of disease at each pixel."""
