"""Fixes the shapes of a dynamic module's arguments, and works out all sizes that follow."""
