"""Compares a head CT with the same patient's prior one."""
