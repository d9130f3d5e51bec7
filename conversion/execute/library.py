from conversion.runtime.routines import routine

__all__ = ["routine"]
