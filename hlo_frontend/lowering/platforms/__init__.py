"""The kernels that JAX calls on each platform, and that its earlier releases called."""

from hlo_frontend.lowering.platforms import gpu, old_fft, old_lapack, perturbed, sparse, xla

FAMILIES = gpu, old_fft, old_lapack, perturbed, sparse, xla
"""Importing one adds its custom calls."""
