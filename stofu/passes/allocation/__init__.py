"""The parts of `allocate-registers`. A *cell* is one whole 32-bit register, named by its lower unit."""
