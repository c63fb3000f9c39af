"""Checks an instruction against its row. `resolver` is the way in."""
