"""Turns the bytes received into a volume or a radiograph."""
