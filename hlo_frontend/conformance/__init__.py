"""Runs the array functions of JAX through the lowering, and compares the results with its own."""
