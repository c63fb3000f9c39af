"""The JIT engine: blocks become host vector code through llvmlite, and each wave runs on its own."""
