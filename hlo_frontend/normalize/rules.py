"""Rewrites from HLO to HLO, which leave fewer kinds of op to lower."""

from collections.abc import Sequence

from conversion.emit import Builder
from conversion.ir import Value, VerificationError
from conversion.ir.core import OP_CLASSES
from conversion.ir.verifier import verify
from conversion.rewrite.rules import Refusal, RuleSet, require
from hlo_frontend.dialect.calls import Composite

normal_rules = RuleSet()


@normal_rules.rule(Composite)
def composite_to_known_op(op: Composite, b: Builder) -> Sequence[Value]:
    """Exports wrap CHLO ops in composites, whose decompositions can be slow: top-k's is a sort."""
    name = op.composite_name
    require(name.startswith("chlo.") and name in OP_CLASSES, "it does not name a CHLO op")
    kind, options = OP_CLASSES[name], op.options.as_dict()
    fields = kind.schema.by_key
    try:
        attributes = {
            key: fields[key].kind.decode(options[key]) for key in fields if key in options
        }
        known = b.create(kind, op.operands, op.result_types, attributes)
        verify(known)
    except (ValueError, VerificationError):
        raise Refusal(f"it is not a valid '{name}'") from None
    return known.results
