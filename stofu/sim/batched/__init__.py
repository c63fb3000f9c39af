"""The NumPy engine: all the waves at one place run each block together."""
