"""The fast engine: bufferization, kernels of loops, and machine code from LLVM."""

from conversion.execute.native.function import NativeFunction

__all__ = ["NativeFunction"]
