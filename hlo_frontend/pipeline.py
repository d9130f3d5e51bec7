"""The passes that take HLO to each target."""

from importlib import import_module

from conversion.ir import Error
from conversion.rewrite import casts
from conversion.rewrite.passes import Step
from conversion.transforms import assertions, cleanup, dps, fusion, quant, sums
from hlo_frontend.lowering import to_linalg, to_linalg_ext
from hlo_frontend.normalize import normalize
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION, parse_xla_version
from hlo_frontend.plugins import with_added_passes

PASS_MODULES = (
    assertions,
    casts,
    cleanup,
    dps,
    fusion,
    normalize,
    quant,
    sums,
    to_linalg,
    to_linalg_ext,
)
"""Importing one registers its passes."""

TARGETS = "linalg-ext", "upstream", "iree"


def steps_for(
    target: str,
    *,
    allow_unregistered: bool = False,
    xla_version: str = DEFAULT_XLA_VERSION,
    donate: bool = False,
) -> list[Step]:
    if target not in TARGETS:
        raise Error(f"there is no target '{target}'; choose one of {', '.join(TARGETS)}")
    parse_xla_version(xla_version)
    steps = [
        Step("hlo-normalize", {"xla_version": xla_version}),
        Step("cse"),  # JAX repeats each constant and its broadcast, which is a third of all ops
        Step("hlo-to-linalg-ext"),
        Step("hlo-to-linalg", {"allow_unregistered": allow_unregistered}),
        Step("reconcile-unrealized-casts", {"require_all": not allow_unregistered}),
        Step("remove-proven-asserts"),
        Step("lower-quant-ops", {"round_half_even": True, "saturate": True}),
        Step("linalg-convert-to-dps", {"keep_from_elements": True}),
        Step("linalg-fuse-producers"),
        Step("linalg-split-long-sums"),
        Step("cse"),
    ]
    if target != "linalg-ext":
        import_module(f"conversion.targets.{target}")  # on demand, for a quick start
        options = {"donate": True} if donate and target == "upstream" else {}
        steps += Step(f"legalize-to-{target}", options), Step("cse")
    return with_added_passes(steps)
