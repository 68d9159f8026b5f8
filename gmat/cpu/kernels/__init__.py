"""Numba kernels. Each module's ``build(*options)`` returns the Python function to compile."""
