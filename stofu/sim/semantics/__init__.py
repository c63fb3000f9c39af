"""The meaning of each instruction, as a pure function of lane values. See `stofu.sim.registry`."""
