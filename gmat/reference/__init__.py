"""The specification: every instruction once, in array code that NumPy and CuPy both run."""
