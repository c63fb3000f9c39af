"""Traces instructions into blocks: operands, modifiers, EXEC, addressing and control flow."""
