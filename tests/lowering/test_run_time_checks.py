"""A size or a value that breaks a constraint at run time is an error, on both engines."""

import random
import string

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from op_samples import DTYPES, SAMPLES, axes_of, element_of, is_vector, shape_of, type_of, vector_of

import hlo_frontend as hf
from conversion.ir.core import OP_CLASSES
from conversion.syntax.parser import find_op_class
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.distributed import AsyncStart, Collective
from typeconv import TensorType

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.op)


def sizes_for(sample):
    rng = random.Random(sample.signature + sample.op)
    return {letter: rng.randint(3, 6) for letter in string.ascii_lowercase}


def array(spec, sizes, shape=None):
    if is_vector(spec):
        return vector_of(spec, sizes)
    shape = shape_of(spec, sizes) if shape is None else shape
    values = np.random.default_rng(0).uniform(1, 2, shape)
    return np.asarray(values).astype(DTYPES.get(element_of(spec), "i1"))


def compiled(sample, sizes, engine, *, dynamic_operands=True, dynamic_results=True):
    def types(specs, is_dynamic):
        shapes = [shape_of(spec, sizes) for spec in specs]
        return [
            type_of(spec, [None] * len(shape) if is_dynamic and not is_vector(spec) else shape)
            for spec, shape in zip(specs, shapes, strict=True)
        ]

    needs_static = sample.op in ("reshape", "broadcast_in_dim")
    results = types(sample.results, dynamic_results and not needs_static)
    text = sample.text(types(sample.operands, dynamic_operands), results)
    return hf.lower(hf.parse(text)).compile(engine)


def ways_to_break(sample, sizes):
    """Arguments in which one size differs from another that it must equal, then the listed ones."""
    letters = "".join(map(axes_of, sample.operands))
    for position, spec in enumerate(sample.operands):
        for axis, letter in enumerate(axes_of(spec)):
            is_scales = element_of(spec) == f"q{axis}"
            if is_scales or (letter.isalpha() and letters.count(letter) > 1):
                for change in (-1, 2):
                    shape = list(shape_of(spec, sizes))
                    shape[axis] += change
                    arguments = [array(other, sizes) for other in sample.operands]
                    arguments[position] = array(spec, sizes, shape)
                    yield arguments
    for operands in sample.broken:
        yield [array(spec, sizes) for spec in operands.split()]


@each_sample
def test_one_broken_size_is_an_error(sample, engine):
    sizes = sizes_for(sample)
    program = compiled(sample, sizes, engine)
    for arguments in ways_to_break(sample, sizes):
        # The check is in the emitted IR, and names the op: it is not the engine's own.
        with pytest.raises(hf.Error, match=r"'[a-z]+\.\w+' op|empty"):
            program(*arguments)
    good = [array(spec, sizes) for spec in sample.operands]
    expected = compiled(sample, sizes, "numpy", dynamic_operands=False, dynamic_results=False)(
        *good
    )
    for ours, static in zip(program(*good), expected, strict=True):
        assert ours.shape == static.shape
        if sample.op != "rng":  # its stream depends on its place in the text
            np.testing.assert_allclose(ours, static, rtol=1e-4, atol=1e-4)


@each_sample
def test_a_result_must_have_its_declared_shape(sample):
    sizes = sizes_for(sample)
    program = compiled(sample, sizes, "numpy", dynamic_results=False)
    for letter in filter(str.isalpha, set("".join(map(axes_of, sample.results)))):
        others = sizes | {letter: sizes[letter] + 1}
        with pytest.raises(hf.Error, match=r"declared shape|' op"):
            program(*(array(spec, others) for spec in sample.operands))


@pytest.mark.parametrize(
    ("signature", "shape"),
    [("f32:34 -> f32:26", (5, 2)), ("f32:4 -> f32:34", (3,)), ("i8:a4 -> f32:a", (2, 3))],
)
def test_a_size_that_the_result_fixes_is_checked(signature, shape, engine):
    [sample] = [sample for sample in SAMPLES if sample.signature == signature]
    program = compiled(sample, sizes_for(sample), engine)
    with pytest.raises(hf.Error, match=sample.op):
        program(array(sample.operands[0], {}, shape))


@pytest.mark.parametrize(
    ("sample", "operands"),
    [
        (x, broken)
        for x in SAMPLES
        for broken in x.broken
        if "=" in broken and "f32:03" not in broken
    ],
    ids=lambda x: getattr(x, "op", x),
)
def test_constants_that_break_a_constraint_are_refused_at_once(sample, operands):
    specs = operands.split()
    constants = {i: vector_of(x, {}).tolist() for i, x in enumerate(specs) if is_vector(x)}
    results = [type_of(spec, [None] * len(axes_of(spec))) for spec in sample.results]
    with pytest.raises(hf.Error, match=sample.op):
        hf.parse(sample.text([type_of(x, shape_of(x, {})) for x in specs], results, constants))


def test_a_loop_may_not_change_a_size_that_its_type_fixes(engine):
    text = """
    func.func @main(%x: tensor<2xf32>, %y: tensor<?xf32>, %p: tensor<i1>) -> tensor<2xf32> {
      %r:2 = stablehlo.while(%a = %x, %q = %p) : tensor<2xf32>, tensor<i1>
      cond { stablehlo.return %q : tensor<i1> }
      do { %n = stablehlo.not %q : tensor<i1>
           stablehlo.return %y, %n : tensor<?xf32>, tensor<i1> }
      return %r#0 : tensor<2xf32>
    }"""
    program = hf.lower(hf.parse(text)).compile(engine)
    assert program([1, 2], [3, 4], True)[0].tolist() == [3, 4]
    with pytest.raises(hf.Error, match="declared shape"):
        program([1, 2], [3], True)


def symbolic(shape, dtype="f4", scope=None):
    return jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), dtype)


@pytest.mark.parametrize(
    ("function", "axes", "shape"),
    [
        (lambda x: x[-1:], "n", (2**32 + 5,)),
        (lambda x: x[0, 0] + jnp.float32(x.size), "a, b", (2**16, 2**16 + 1)),
        (lambda x: x[0] + jnp.float32(3 * x.size), "n", (2**30,)),
    ],
)
def test_a_size_past_32_bits_is_an_error(function, axes, shape):
    program = hf.lower(function, symbolic(axes, "i1")).compile()
    with pytest.raises(hf.Error, match=r"32 bits"):
        program(np.zeros(shape, "i1"))  # untouched zeros take no memory


@pytest.mark.parametrize("sizes", [(2**62, 4), (2**32, 2**32), (2**40, 2**10)])
def test_a_tensor_that_no_memory_holds_is_an_error(sizes, engine):
    text = """func.func @main(%n: tensor<2xi64>) -> tensor<?x?xf32> {
      %0 = stablehlo.dynamic_iota %n, dim = 0 : (tensor<2xi64>) -> tensor<?x?xf32>
      return %0 : tensor<?x?xf32>
    }"""
    with pytest.raises(hf.Error, match="memory"):
        hf.lower(hf.parse(text)).compile(engine)(sizes)


def test_checks_that_an_export_has_proven_are_left_out():
    def block(x, y, w):
        h = jnp.concatenate([x + y, x * y]) @ w
        return jnp.sort(jax.nn.softmax(h).reshape(-1, 2)[1:], 0), x.T @ y

    scope = export.SymbolicScope()
    x, w = symbolic("n, k", scope=scope), symbolic("k, 4", scope=scope)
    messages = [
        op.message for op in hf.lower(block, x, x, w).module.walk() if op.name == "cf.assert"
    ]
    assert [x for x in messages if "32 bits" not in x and "Input shapes" not in x] == []


def test_each_op_that_relates_two_tensors_has_a_sample():
    def relates_tensors(kind):
        fields = [x for x in kind.schema.operands.values() if x.constraint is TensorType]
        return len(fields) > 1 or any(field.variadic for field in fields)

    def family(kind):
        """Ops that share their constraints share a sample."""
        return next(base for base in kind.__mro__ if "infer" in vars(base))

    sampled = {family(find_op_class(x.op if "." in x.op else f"stablehlo.{x.op}")) for x in SAMPLES}
    kinds = [x for x in OP_CLASSES.values() if issubclass(x, HloOp) and relates_tensors(x)]
    between_devices = Collective, AsyncStart
    assert [
        x.name for x in kinds if family(x) not in sampled and not issubclass(x, between_devices)
    ] == []
