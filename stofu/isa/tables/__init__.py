"""Reads `.def` files: `grammar` parses, `folders` finds, `collect` layers, and the rest build values."""
