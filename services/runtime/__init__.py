"""The running system: workers, front doors, their supervisor, and what operators do to them."""
