"""Learning by demonstration. Each exam has a module here with the members of `lessons.TeachableModel`."""
