"""gdeep timed beside its peers. Start with `python -m benchmarks --help`."""
