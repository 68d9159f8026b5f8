"""The tuned CPU backend. Only ``kernels`` imports Numba, and only when there is code to compile."""
