"""Errors, and the places in a text that they point to. Nothing here knows the IR."""
