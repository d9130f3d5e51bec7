"""Modules that import every dialect or every pass, for a run that needs more than is loaded."""
