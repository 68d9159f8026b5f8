"""Many jobs and models, each beside its fastest peer: `python -m benchmarks.matrix --help`."""
