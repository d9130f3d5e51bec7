"""Compares a lowered program with JAX on CPU."""
