"""Compiled programs as plain data, and all that it takes to keep, load and call them.

Nothing here knows the IR. Only `jit` needs llvmlite, and only `lapack` and `fourier` need SciPy.
"""
