from conversion.engines.program import Program

__all__ = ["Program"]
