"""The pass that every module goes through before it is lowered."""

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.dialects.scf import ExecuteRegion
from conversion.ir import Operation
from conversion.ir.blocks import Blocks
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.inline import inline_all_but
from hlo_frontend.dialect.random import Rng
from hlo_frontend.normalize.keeping import kept_functions, settle_kept_functions
from hlo_frontend.normalize.one_device import one_device_rules
from hlo_frontend.normalize.platforms import platform_argument, take_platform_branches
from hlo_frontend.normalize.quantized import quantized_rules
from hlo_frontend.normalize.rules import normal_rules, symbolic_rules
from hlo_frontend.normalize.signatures import clean_signatures, show_argument_names
from hlo_frontend.normalize.streams import number_streams
from hlo_frontend.normalize.tuples import flatten_tuples_in
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION, mark_older_values
from typeconv import QuantizedType, TensorType, Type


@register_pass("hlo-normalize")
def normalize(module: Module, *, xla_version: str = DEFAULT_XLA_VERSION) -> None:
    """Inlines calls, flattens tuples, and rewrites each op that has a more general equal."""
    rules = normal_rules + one_device_rules
    ops = module.skim()
    types, kinds = _types_in(ops), set(map(type, ops))
    if Blocks in kinds or ExecuteRegion in kinds:
        from hlo_frontend.normalize.branches import raise_branches  # few modules need it

        raise_branches(module)
    if any(isinstance(type, TensorType) and type.encoding for type in types):
        from hlo_frontend.normalize.bounded import bounded_rules

        rules += bounded_rules
    if any(isinstance(type.element, QuantizedType) for type in types):
        rules += quantized_rules
    if module.attributes.get("jax.uses_shape_polymorphism"):
        rules += symbolic_rules
    apply_greedily(module, rules, fold=False, skim=True)
    if any(isinstance(op, Func) and platform_argument(op) is not None for op in module.body):
        take_platform_branches(module)
    show_argument_names(module)
    inline_all_but(module, kept := kept_functions(module))
    if has_globals(module):  # those that functions other than the entry store to
        from hlo_frontend.normalize.global_values import freeze_globals, refuse_globals

        freeze_globals(module)
        inline_all_but(module, kept)
        refuse_globals(module)
    if not all(isinstance(type, TensorType) for type in types):
        flatten_tuples_in(module)
    if Rng in kinds:
        number_streams(module)
    if kept:  # only now do two functions that draw random numbers differ
        settle_kept_functions(module)
    mark_older_values(module, xla_version)
    clean_signatures(module)


def has_globals(module: Module) -> bool:
    """Whether the module has `ml_program` or `util` ops. It does not load those dialects."""
    return any(
        has_globals(op) if isinstance(op, Module) else op.name.startswith(("ml_program.", "util."))
        for op in module.body
    )


def _types_in(ops: list[Operation]) -> set[Type]:
    return {x.type for op in ops for x in (op.regions[0].args if op.isolated else op.results)}
