"""Passes that improve or restructure linalg-level IR."""
