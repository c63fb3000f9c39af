"""The `logical` and `gfx` dialects."""
