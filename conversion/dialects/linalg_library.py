"""The named linalg ops that no lowering emits: people write them, and `specialize` finds them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.dialects import arith, complex, math
from conversion.dialects.linalg import PARALLEL, REDUCTION, Structured, Yield
from conversion.dialects.linalg_named import (
    ADD,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    Contraction,
    Named,
    Pointwise,
    Variants,
    append,
    arithmetic,
)
from conversion.interfaces.elementwise import Elementwise
from conversion.ir import AffineMap, Region, Value, attribute
from conversion.ir.attribute_kinds import INT_LIST
from conversion.ir.core import OP_CLASSES
from conversion.syntax.field_parser import Draft
from typeconv import TensorType

if TYPE_CHECKING:
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

_OPERANDS = "ins($inputs : $type(inputs)) outs($outputs : $type(outputs))"


# Elementwise


class Operator(Pointwise):
    """One scalar op on operands of one element type."""

    variants: ClassVar[Variants]
    input_count = 2
    converts_inputs = False

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        return arithmetic(body, cls.variants, *inputs)


class Add(Operator, name="linalg.add"):
    variants = ADD


class Sub(Operator, name="linalg.sub"):
    variants = None, arith.SubI, arith.SubF, complex.Sub


class Mul(Operator, name="linalg.mul"):
    variants = MULTIPLY


class Div(Operator, name="linalg.div"):
    variants = None, arith.DivSI, arith.DivF, None


class DivUnsigned(Operator, name="linalg.div_unsigned"):
    variants = None, arith.DivUI, None, None


class Max(Operator, name="linalg.max"):
    variants = MAXIMUM


class Min(Operator, name="linalg.min"):
    variants = MINIMUM


class PowF(Operator, name="linalg.powf"):
    variants = None, None, math.PowF, None


class Function(Operator):
    """A function of one float."""

    function: ClassVar[type[Elementwise]]
    input_count = 1

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        return arithmetic(body, (None, None, cls.function, None), *inputs)


_FUNCTIONS = {"abs": math.AbsF, "negf": arith.NegF} | {
    function.name.removeprefix("math."): function
    for function in (
        math.Ceil, math.Erf, math.Exp, math.Floor, math.Log, math.Round, math.Rsqrt, math.Sqrt,
        math.Tanh,
    )
}  # fmt: skip
for _name, _function in _FUNCTIONS.items():
    type(_name.title(), (Function,), {"function": _function}, name=f"linalg.{_name}")


class Square(Function, name="linalg.square"):
    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        return arithmetic(body, (None, None, arith.MulF, None), *inputs, *inputs)


class Select(Pointwise, name="linalg.select"):
    input_count = 3
    converts_inputs = False

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        return append(body, arith.Select, inputs, output.type)


# Ops whose syntax leaves out their results


class _ImpliedResults(Structured):
    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Any) -> list[Any]:
        outputs = operands[len(operands) - attributes["operandSegmentSizes"][1] :]
        return [value.type for value in outputs if isinstance(value.type, TensorType)]

    @classmethod
    def implied_counts(cls, operands: Sequence[Value]) -> tuple[int, ...]:
        return len(operands) - 1, 1

    @property
    def rank(self) -> int:
        return max((value.type.rank for value in self.operands), default=0)

    @property
    def iterators(self) -> tuple[str, ...]:
        return (PARALLEL,) * self.rank

    def without(self, axes: Sequence[int]) -> AffineMap:
        if len(set(axes) & set(range(self.rank))) != len(axes):
            raise self.error(f"dimensions {list(axes)} must be distinct, and below {self.rank}")
        return AffineMap.projection(self.rank, (i for i in range(self.rank) if i not in axes))


class Transpose(_ImpliedResults, Named, name="linalg.transpose"):
    permutation = attribute(INT_LIST)
    input_count = 1
    converts_inputs = False
    syntax = f"{_OPERANDS} permutation = $permutation$attrs$body"

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        if sorted(self.permutation) != list(range(self.rank)):
            raise self.error("permutation is not valid")
        order = AffineMap.projection(self.rank, self.permutation)
        return order.inverse(), AffineMap.identity(self.rank)

    @classmethod
    def attributes_for(cls, maps: Sequence[AffineMap]) -> dict[str, Any]:
        source, result = (affine_map.dims for affine_map in maps)
        return {"permutation": tuple(source.index(loop) for loop in result if loop in source)}


class Broadcast(_ImpliedResults, Named, name="linalg.broadcast"):
    dimensions = attribute(INT_LIST)
    input_count = 1
    converts_inputs = False
    syntax = f"{_OPERANDS} dimensions = $dimensions$attrs$body"

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.without(self.dimensions), AffineMap.identity(self.rank)

    @classmethod
    def attributes_for(cls, maps: Sequence[AffineMap]) -> dict[str, Any]:
        source, result = (affine_map.dims for affine_map in maps)
        return {"dimensions": tuple(i for i, loop in enumerate(result) if loop not in source)}


class _WithBody(_ImpliedResults):
    """An op whose body is written `(arguments) { ... }`, or `{ op.name }` before the operands."""

    @classmethod
    def parse_short(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("{"):
            start, kind = parser.position, OP_CLASSES.get(parser.word())
            if kind is None or not issubclass(kind, Elementwise):
                raise parser.error("expected an elementwise op", start)
            short = Draft(kind)
            if parser.at("{"):
                parser.attributes_into(short)
            parser.expect("}")
            draft.attributes["<short>"] = short

    def print_short(self, printer: Printer) -> str:
        return ""

    @classmethod
    def parse_body(cls, parser: Parser, draft: Draft) -> None:
        short = draft.attributes.pop("<short>", None)
        if short is None:
            body = parser.region(cls, parser.bracketed("(", parser.argument, ")"))
        else:
            body = Region(value.type.element for value in draft.operands)
            operands = cls.short_operands(body.args)
            types = body.arg_types[-1:]
            body.insert(short.op_class(operands, types, short.attributes))
            body.insert(Yield(body.terminator.results))
        if len(body.args) == len(draft.operands) - 1:  # before MLIR 22, a map's had no output
            body.args.append(Value(draft.operands[-1].type.element))
        draft.regions.append(body)

    def print_body(self, printer: Printer) -> str:
        pairs = zip(printer.name_arguments(self.body), self.body.arg_types, strict=True)
        arguments = ", ".join(f"{name}: {type}" for name, type in pairs)
        return f" ({arguments}) {printer.region(self.body, label=False)}"

    @staticmethod
    def short_operands(arguments: list[Value]) -> list[Value]:
        return arguments[:-1]


class Map(_WithBody, name="linalg.map"):
    syntax = "$short{ ins($inputs : $type(inputs))} outs($outputs : $type(outputs))$attrs$body"

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.rank),) * len(self.operands)


class Reduce(_WithBody, name="linalg.reduce"):
    dimensions = attribute(INT_LIST)
    syntax = f"$short {_OPERANDS} dimensions = $dimensions$attrs$body"

    @classmethod
    def implied_counts(cls, operands: Sequence[Value]) -> tuple[int, ...]:
        return (len(operands) // 2,) * 2

    @staticmethod
    def short_operands(arguments: list[Value]) -> list[Value]:
        return arguments[::-1]

    @property
    def iterators(self) -> tuple[str, ...]:
        return tuple(REDUCTION if i in self.dimensions else PARALLEL for i in range(self.rank))

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        reads, writes = AffineMap.identity(self.rank), self.without(self.dimensions)
        return (reads,) * len(self.inputs) + (writes,) * len(self.outputs)


# Contractions


class BatchMatvec(Contraction, name="linalg.batch_matvec"):
    equation = "bmk,bk->bm"


class BatchVecmat(Contraction, name="linalg.batch_vecmat"):
    equation = "bk,bkn->bn"
