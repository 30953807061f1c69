"""Drawn images with known answers, for the demo and the tests."""
