"""Replaces an output that a generic does not read by an empty tensor."""

from conversion.dialects import tensor
from conversion.dialects.linalg import Generic
from conversion.emit import Builder
from conversion.rewrite.rules import RuleSet, require
from conversion.transforms.dps import destination

output_rules = RuleSet()


@output_rules.rule(Generic)
def remove_outs_dependency(op: Generic, b: Builder) -> None:
    unread = [
        position
        for position, output in enumerate(op.outputs if op.results else ())
        if not op.reads_output(position) and not isinstance(output.producer, tensor.Empty)
    ]
    require(unread, "each output is read, or is empty already")
    for position in unread:
        output = op.outputs[position]
        op.set_operand(len(op.inputs) + position, destination(b, output.type, b.shape(output)))
