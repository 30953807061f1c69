"""`serve` and `run`: the processes of a live system."""
