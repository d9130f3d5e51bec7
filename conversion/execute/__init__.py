"""Import paths that a release made public. Each names what now lives elsewhere."""
