"""Follows a program through the passes, and shows on one page what became of each line."""
