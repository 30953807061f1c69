"""Telling what each incoming file is, at every front door."""
