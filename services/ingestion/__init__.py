"""Receives images, and chooses what in a study is to be read."""
