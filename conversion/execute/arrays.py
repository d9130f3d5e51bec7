from conversion.runtime.arrays import dtype_of

__all__ = ["dtype_of"]
