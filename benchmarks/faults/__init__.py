"""Studies flow through a real installation while its parts fail. See `python -m benchmarks.faults --help`."""
