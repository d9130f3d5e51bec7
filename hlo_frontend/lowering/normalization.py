"""Batch normalization. Narrow floats are computed in f32."""

from collections.abc import Callable, Sequence
from string import ascii_letters

from conversion.emit import Builder, Scalar
from conversion.emit.functions import sqrt, widened
from conversion.emit.tensors import product
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect import algebra as hlo
from hlo_frontend.lowering.base import accumulator_for, converted_to, lowerings
from hlo_frontend.lowering.subscripts import each, summed
from typeconv import INDEX


class _Features:
    """Computes with tensors like the op's source, and with vectors of one number a feature."""

    def __init__(self, b: Builder, op: hlo.BatchNorm) -> None:
        self.b, self.epsilon, self.element = b, op.epsilon, op.source.type.element
        self.wide = accumulator_for(self.element)
        self._whole, self._feature = ascii_letters[: op.source.type.rank], ascii_letters[op.axis]
        others = (size for axis, size in enumerate(b.shape(op.source)) if axis != op.axis)
        self.count = b.constant(product(others), INDEX).to(self.wide)

    def _inputs(self, wholes: Sequence[Value], vectors: Sequence[Value]) -> str:
        return ",".join([self._whole] * len(wholes) + [self._feature] * len(vectors))

    def map(
        self, wholes: Sequence[Value], vectors: Sequence[Value], function: Callable[..., Scalar]
    ) -> Value:
        equation = f"{self._inputs(wholes, vectors)}->{self._whole}"
        return each(
            self.b,
            equation,
            [*wholes, *vectors],
            lambda *xs: function(*map(widened, xs)).to(self.element),
        )

    def sum(
        self, wholes: Sequence[Value], vectors: Sequence[Value], term: Callable[..., Scalar]
    ) -> Value:
        equation = f"{self._inputs(wholes, vectors)}->{self._feature}"
        inputs = [*wholes, *vectors]
        return summed(self.b, equation, inputs, lambda *xs: term(*map(widened, xs)), self.wide)

    def averaged(self, sums: Value) -> Value:
        return self.b.map([sums], self.wide, lambda total: total / self.count)

    def deviation(self, variance: Value) -> Value:
        return self.b.map([variance], self.wide, lambda x: sqrt(widened(x) + self.epsilon))

    def narrowed(self, *vectors: Value) -> list[Value]:
        return [converted_to(self.b, x, self.wide, self.element) for x in vectors]

    def normalized(self, source: Value, scale: Value, offset: Value, *moments: Value) -> Value:
        return self.map(
            [source],
            [scale, offset, moments[0], self.deviation(moments[1])],
            lambda x, scale, offset, mean, deviation: scale * ((x - mean) / deviation) + offset,
        )


@lowerings.rule(hlo.BatchNormInference)
def inference(op: hlo.BatchNormInference, new: hlo.BatchNormInference, b: Rewriter) -> Value:
    return _Features(b, new).normalized(*new.operands)


@lowerings.rule(hlo.BatchNormTraining)
def training(op: hlo.BatchNormTraining, new: hlo.BatchNormTraining, b: Rewriter) -> list[Value]:
    features, source = _Features(b, new), new.source
    mean = features.averaged(features.sum([source], [], lambda x: x))
    variance = features.averaged(features.sum([source], [mean], lambda x, m: (x - m) * (x - m)))
    result = features.normalized(source, new.scale, new.offset, mean, variance)
    return [result, *features.narrowed(mean, variance)]


@lowerings.rule(hlo.BatchNormGrad)
def gradient(op: hlo.BatchNormGrad, new: hlo.BatchNormGrad, b: Rewriter) -> list[Value]:
    features, wholes = _Features(b, new), [new.source, new.gradient]
    moments = [new.mean, features.deviation(new.variance)]
    of_offset = features.sum([new.gradient], [], lambda dy: dy)
    of_scale = features.sum(wholes, moments, lambda x, dy, mean, sigma: dy * (x - mean) / sigma)

    def of_source(x: Scalar, dy: Scalar, *vectors: Scalar) -> Scalar:
        mean, sigma, scale, of_offset, of_scale = vectors
        return scale / sigma * (dy - (of_offset + of_scale * (x - mean) / sigma) / features.count)

    result = features.map(wholes, [*moments, new.scale, of_offset, of_scale], of_source)
    return [result, *features.narrowed(of_scale, of_offset)]
