"""Writes loops over memrefs as LLVM IR text."""
