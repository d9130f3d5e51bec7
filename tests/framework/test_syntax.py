import random
import re

import oracles
import pytest
from commands import FORMS
from fuzzing import SEEDS, mutated, try_text

import hlo_frontend as hf
from conversion.catalogue import dialects
from conversion.dialects.linalg_sliding import Sliding
from conversion.ir import DenseElements, DictAttr, ParseError, ScalarAttr, SymbolRef
from conversion.ir.core import OP_CLASSES
from conversion.syntax.printer import print_op
from conversion.syntax.types import parse_type
from typeconv import TensorType

EVERY_OP = (FORMS.parent / "framework" / "every_op.mlir").read_text()
ELEMENTS = parse_type(
    "tuple<i1, i4, ui8, i32, ui64, f8E4M3FN, bf16, f16, f32, f64, complex<f32>>"
).members


@pytest.mark.parametrize(
    "text",
    [
        "tensor<0x?x3xcomplex<f64>>",
        "tensor<*xui4>",
        "tensor<?xf32, #stablehlo.bounds<8>>",
        "memref<2x?xindex, strided<[?, 1], offset: 4>>",
        "vector<8xbf16>",
        "tuple<tuple<>, !stablehlo.token>",
        "!quant.uniform<u8<1:200>:f32:0, {5.000000e-01:3,2.000000e+00}>",
    ],
)
def test_a_type_reads_as_it_prints(text):
    assert str(parse_type(text)) == text


def random_attribute(rng, depth=2):
    element = rng.choice(ELEMENTS)
    text = "".join(rng.choices('a"\\\n\0é模{}% /', k=rng.randrange(6)))
    shape = tuple(rng.choices([0, 1, 2, 3, 40], k=rng.randrange(3)))
    type = TensorType(shape, element)
    choices = [
        lambda: text,
        lambda: SymbolRef(text + "x"),
        lambda: type,
        lambda: ScalarAttr(rng.getrandbits(32), rng.choice([ELEMENTS[3], ELEMENTS[8]])),
        lambda: DenseElements.from_bits(
            type, (rng.getrandbits(type.width) for _ in range(type.size))
        ),
        lambda: tuple(random_attribute(rng, depth - 1) for _ in range(rng.randrange(3))),
        lambda: DictAttr.of({text + "k": random_attribute(rng, depth - 1)}),
    ]
    return rng.choice(choices if depth else choices[:-2])()


def test_random_attributes_round_trip_bit_for_bit():
    rng, module = random.Random(0), hf.parse("module {}")
    for _ in range(400):
        module.set_attribute("test.value", attribute := random_attribute(rng))
        assert hf.parse(str(module)).attributes["test.value"] == attribute


@pytest.mark.parametrize("generic", [False, True])
def test_printing_and_parsing_round_trips(generic):
    modules = [module for text in SEEDS if (module := try_text(text))]
    assert len(modules) > 70
    for module in modules:
        text = print_op(module, generic=generic)
        assert print_op(hf.parse(text), generic=generic) == text


def test_a_truncated_or_mutated_text_gives_a_module_or_an_error():
    rng, outcomes = random.Random(0), set()
    for _ in range(1500):
        outcomes.add(try_text(mutated(rng.choice(SEEDS), rng)) is None)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%0 = arith.addi %a, %a : i32", "1:17: error: use of undefined value '%a'"),
        ("%0 = arith.constant 1 : i32\n%0 = arith.constant 1 : i32", "2:1: error: redefinition"),
        ("%0 = arith.constant 1 : i32\n%1 = arith.addi %0, %0 : i8", "defined as i32"),
        ("%0 = arith.constant 300 : i8", "'300' is not a value of type i8"),
        ("%0 = arith.constant dense<[1, 2]> : tensor<3xi8>", "do not have the shape"),
        ("%0 = arith.constant 1 : !t", "undefined type alias '!t'"),
        ("module attributes {a = #b} {}", "undefined attribute alias '#b'"),
        ("module attributes {a, a} {}", "duplicate key 'a'"),
        ("module {", "but found the end of the text"),
    ],
)
def test_an_error_names_its_place_and_cause(text, message):
    with pytest.raises(ParseError, match=re.escape(message)):
        hf.parse(text)


def test_the_samples_have_every_op_that_stock_mlir_shares_with_us():
    seen = {op.name for text in SEEDS if (module := try_text(text)) for op in module.walk()}
    ours = set(dialects.__all__) - {"linalg_ext"}
    defined = {
        name
        for name, kind in OP_CLASSES.items()
        if kind.__module__.startswith("conversion.dialects.") and name.partition(".")[0] in ours
        if not issubclass(kind, Sliding)  # test_named_ops.py gives each of these to stock MLIR
    }
    assert defined - seen == set()


@pytest.mark.oracle
@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"], ["--mlir-print-debuginfo"]])
def test_every_op_goes_to_mlir_opt_and_back(generic, flags):
    ours = hf.opt(oracles.mlir_opt(EVERY_OP, *flags), generic=generic)
    assert oracles.mlir_opt(ours) == oracles.mlir_opt(EVERY_OP)
