"""Dynamic MHLO as TensorFlow writes it. XLA does not take it, so NumPy gives the values."""

import numpy as np
import pytest
from oracles import mlir_opt
from support import run_text

import hlo_frontend as hf

BROADCAST = """
func.func @main(%a: tensor<?x?xui32>, %b: tensor<?xui32>) -> (tensor<?x?xui32>, tensor<?xui32>) {
  %sa = shape.shape_of %a : tensor<?x?xui32> -> tensor<2xindex>
  %sb = shape.shape_of %b : tensor<?xui32> -> tensor<?xindex>
  %one = shape.const_shape [1] : tensor<1xindex>
  %fits = shape.cstr_broadcastable %sa, %sb : tensor<2xindex>, tensor<?xindex>
  %same = shape.cstr_eq %sa, %sa : tensor<2xindex>, tensor<2xindex>
  %true = shape.const_witness true
  %all = shape.assuming_all %fits, %same, %true
  %r:2 = shape.assuming %all -> (tensor<?x?xui32>, tensor<?xui32>) {
    %loose = shape.broadcast %sa, %sb, %one
      : tensor<2xindex>, tensor<?xindex>, tensor<1xindex> -> tensor<?xindex>
    %s = tensor.cast %loose : tensor<?xindex> to tensor<2xindex>
    %x = "mhlo.dynamic_broadcast_in_dim"(%a, %s)
      {broadcast_dimensions = dense<[0, 1]> : tensor<2xi64>}
      : (tensor<?x?xui32>, tensor<2xindex>) -> tensor<?x?xui32>
    %y = "mhlo.dynamic_broadcast_in_dim"(%b, %s) {broadcast_dimensions = dense<1> : tensor<1xi64>}
      : (tensor<?xui32>, tensor<2xindex>) -> tensor<?x?xui32>
    %q = mhlo.divide %x, %y : tensor<?x?xui32>
    %n = shape.num_elements %s : tensor<2xindex> -> index
    %flat = tensor.from_elements %n : tensor<1xindex>
    %line = mhlo.dynamic_reshape %q, %flat : (tensor<?x?xui32>, tensor<1xindex>) -> tensor<?xui32>
    shape.assuming_yield %q, %line : tensor<?x?xui32>, tensor<?xui32>
  }
  return %r#0, %r#1 : tensor<?x?xui32>, tensor<?xui32>
}
"""
LAST_SIZE = """
func.func @main(%a: tensor<?x?xui8>) -> tensor<?xi32> {
  %c1 = arith.constant 1 : index
  %s = shape.shape_of %a : tensor<?x?xui8> -> tensor<2xindex>
  %t = shape.to_extent_tensor %s : tensor<2xindex> -> tensor<2xindex>
  %rank = shape.rank %t : tensor<2xindex> -> index
  %last = arith.subi %rank, %c1 : index
  %n = shape.get_extent %t, %last : tensor<2xindex>, index -> index
  %rows = tensor.dim %a, %last : tensor<?x?xui8>
  %wide = arith.cmpi sgt, %rows, %c1 : index
  %w = shape.cstr_require %wide, "it must be wide"
  %size = tensor.from_elements %n : tensor<1xindex>
  %r = "mhlo.dynamic_iota"(%size) {iota_dimension = 0 : i64} : (tensor<1xindex>) -> tensor<?xi32>
  return %r : tensor<?xi32>
}
"""


@pytest.mark.parametrize(("columns", "length"), [(3, 3), (1, 3), (3, 1)])
def test_a_broadcast_of_unknown_sizes(columns, length, engine):
    a = ~np.arange(2 * columns, dtype=np.uint32).reshape(2, columns)
    b = np.arange(length, dtype=np.uint32) + 2
    quotient, line = run_text(BROADCAST, a, b, engine=engine)
    np.testing.assert_array_equal(quotient, a // b, strict=True)
    np.testing.assert_array_equal(line, (a // b).ravel(), strict=True)


def test_constraints_are_checked_when_the_program_runs(engine):
    with pytest.raises(hf.Error, match="cannot be broadcast"):
        run_text(BROADCAST, np.ones((2, 3), np.uint32), np.ones(2, np.uint32), engine=engine)
    assert run_text(LAST_SIZE, np.ones((2, 3), np.uint8), engine=engine)[0].tolist() == [0, 1, 2]
    with pytest.raises(hf.Error, match="it must be wide"):
        run_text(LAST_SIZE, np.ones((2, 1), np.uint8), engine=engine)


@pytest.mark.oracle
@pytest.mark.parametrize("text", [BROADCAST, LAST_SIZE])
def test_the_syntax_is_mlirs(text):
    foreign = text.replace("mhlo.divide %x, %y", "arith.select %p, %x, %y")
    foreign = foreign.replace("@main(", "@main(%p: i1, ").replace(
        "mhlo.dynamic_reshape %q, %flat", '"mhlo.dynamic_reshape"(%q, %flat)'
    )
    for flags in ([], ["--mlir-print-op-generic"]):
        theirs = mlir_opt(foreign, "--allow-unregistered-dialect", *flags)
        assert hf.opt(theirs) == hf.opt(foreign)
