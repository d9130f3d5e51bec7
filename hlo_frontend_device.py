"""The entry point of the JAX device, in the group `jax_plugins`.

JAX imports it in every process. So it is outside the package, and imports that only when chosen.
"""

from typing import Any


def initialize() -> None:
    """JAX calls this before it starts its backends."""
    import jax

    if "hlo" in (jax.config.values["jax_platforms"] or "").split(","):
        from jax.extend.backend import register_backend_factory

        register_backend_factory("hlo", _start, fail_quietly=False)


def _start() -> Any:
    """JAX raises what this raises, where it would only log a failure of `initialize`."""
    import jax

    from conversion.diagnostics.posix import require_posix

    require_posix("the hlo device")
    try:
        from hlo_frontend.device.plugin import start

        return start()
    except (AttributeError, ImportError, RuntimeError, TypeError) as error:
        raise RuntimeError(
            f"the hlo device cannot start with jax {jax.__version__} ({error}); install a later "
            "hlo-frontend or an earlier jax. The rest of hlo-frontend does not need the device"
        ) from error
