"""The instruction tables, and instructions as plain values. Nothing here needs xDSL."""
