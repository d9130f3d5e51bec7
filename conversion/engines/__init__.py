"""Each engine turns a function of a module into a Python function of arrays."""
