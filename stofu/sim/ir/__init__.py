"""The typed expressions that instructions are traced into, and that both engines run."""
