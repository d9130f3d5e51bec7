"""From linalg to machine code: registered passes, then LLVM, for an explicit Machine.

`generate` gives an Artifact, and reads nothing from the process that it runs in.
"""
