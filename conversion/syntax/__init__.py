"""MLIR text, read and written: lark grammars, a token cursor, op formats and the printer."""
