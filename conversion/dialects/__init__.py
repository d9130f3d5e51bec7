"""MLIR's standard dialects and our `linalg_ext`: definitions and folds only."""
