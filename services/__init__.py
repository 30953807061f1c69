"""Readroom's services. Each imports `shared`, never another; only `cli` puts them together."""
