"""Learning by demonstration. Each exam has a module here with the members of `candidates.TeachableModel`."""
