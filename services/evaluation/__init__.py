"""Scores the product against labelled images."""
