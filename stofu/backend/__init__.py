"""Assembly text, machine code and code objects, each both ways."""
