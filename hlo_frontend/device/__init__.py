"""The JAX device `hlo`: a PJRT plug-in that runs each program through `lower` and an engine.

jaxlib calls a table of C functions. Those that do work enter Python; the others are machine code.
"""
