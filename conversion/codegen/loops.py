"""From structured and `linalg_ext` ops on memrefs to loops of loads and stores."""

from collections.abc import Sequence

from conversion.algorithms import expansions
from conversion.dialects import affine
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Dim
from conversion.ir import Value
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet, require
from conversion.transforms.generics import plain_form_rules

loop_rules = RuleSet()


@loop_rules.rule(Structured)
def structured_to_loops(op: Structured, b: Builder) -> Sequence[Value]:
    require(not op.results, "it works on tensors")

    def point(counters: Sequence[Dim]) -> None:
        places = [
            [b.as_dim(b.affine(affine.Apply, [place], counters)) for place in operand_map.results]
            for operand_map in op.maps
        ]
        elements = [
            b.extract(value, place) if argument.uses else b.scalar(argument)
            for value, place, argument in zip(op.operands, places, op.body.args, strict=True)
        ]
        results = b.inline(op.body, elements, counters)
        for result, output, place in zip(
            results, op.outputs, places[len(op.inputs) :], strict=True
        ):
            b.store(result, output, place)

    b.for_each([b.dim(*source) for source in op.loop_sources()], point)
    return ()


@register_pass("convert-linalg-to-loops")
def convert_to_loops(module: Module) -> None:
    """Turns linalg ops on memrefs, and `linalg_ext` ops but the FFT, into `scf` loops."""
    apply_greedily(module, loop_rules + expansions + plain_form_rules, fold=False)
