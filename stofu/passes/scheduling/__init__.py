"""The parts of the `schedule` pass."""
