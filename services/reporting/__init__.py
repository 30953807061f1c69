"""Draws and writes results, and delivers them."""
