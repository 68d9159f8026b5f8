"""How training scales with ranks and hosts: `python -m benchmarks.scaling`."""
