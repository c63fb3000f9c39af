"""Measurements of speed. docs/performance.md explains them."""
