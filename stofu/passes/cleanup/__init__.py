"""The parts of the clean-up passes."""
