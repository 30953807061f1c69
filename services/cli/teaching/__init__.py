"""Marks, learning and promotion: the commands, and what they share with the web service."""
