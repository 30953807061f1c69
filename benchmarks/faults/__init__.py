"""Studies flow through a real installation while its parts fail: python -m benchmarks.faults --help"""
