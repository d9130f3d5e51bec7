"""The compiler framework: IR, syntax, rewriting, passes and engines. It knows nothing of HLO."""
