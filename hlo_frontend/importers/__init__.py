"""Turns files and JAX objects into modules. No other code reads through jaxlib."""
