"""Rewriting: rule sets, the greedy and the conversion driver, casts, and the pass manager."""
