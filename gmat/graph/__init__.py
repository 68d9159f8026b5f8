"""Recording: ops on tensors become instructions, which are rewritten and given to a backend."""
