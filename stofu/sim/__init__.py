"""Runs kernels on NumPy arrays."""
