"""The assembler language: lines, macros and conditions, symbols, and directives."""
