"""One valid use of each op that has a constraint on sizes, written so that tests can vary it.

A tensor is `element:axes`. A letter is a size that a test chooses, and the same letter is the same
size. A digit is a size that the op's attributes fix. `element=1;n` is a vector of those values.
"""

from typing import NamedTuple

import numpy as np

DTYPES = {
    "f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8", "i8": "i1", "i1": "?", "ui32": "u4",
    "ui64": "u8", "c64": "c8",
}  # fmt: skip
SPELLINGS = {
    "c64": "complex<f32>",
    "q": "!quant.uniform<i8:f32, 0.5>",
    "q0": "!quant.uniform<i8:f32:0, {0.5, 2.0, 4.0}>",
    "q1": "!quant.uniform<i8:f32:1, {0.5, 2.0, 4.0}>",
}


def body(op, count=1, result="f32", attributes=""):
    """A region that applies a binary op to each of `count` pairs."""
    scalar = "tensor<f32>"
    names = [f"%x{i}" for i in range(2 * count)]
    lines = [
        f'%y{i} = "stablehlo.{op}"(%x{i}, %x{i + count}) {{{attributes}}}'
        f" : ({scalar}, {scalar}) -> tensor<{result}>"
        for i in range(count)
    ]
    results = [f"%y{i}" for i in range(count if result == "f32" else 1)]
    types = ", ".join([f"tensor<{result}>"] * len(results))
    end = f'"stablehlo.return"({", ".join(results)}) : ({types}) -> ()'
    label = ", ".join(f"{name}: {scalar}" for name in names)
    return "\n".join([f"{{^bb0({label}):", *lines, end, "}"])


def less(count=1):
    return body(
        "compare", count, "i1", "comparison_direction = #stablehlo<comparison_direction LT>"
    )


class Sample(NamedTuple):
    op: str
    signature: str
    attributes: str = ""
    regions: str = ""
    broken: tuple[str, ...] = ()  # other operands, which break an inequality or a value

    @property
    def operands(self):
        return self.signature.split("->")[0].split()

    @property
    def results(self):
        return self.signature.split("->")[1].split()

    def text(self, operand_types, result_types, constants=()):
        """`constants` are the literals of the operands, by position, that are not arguments."""
        names, constants = [f"%a{i}" for i in range(len(operand_types))], dict(constants)
        typed = list(enumerate(zip(names, operand_types, strict=True)))
        arguments = ", ".join(f"{x}: {type}" for i, (x, type) in typed if i not in constants)
        lines = [
            f"{x} = stablehlo.constant dense<{constants[i]}> : {type}"
            for i, (x, type) in typed
            if i in constants
        ]
        results, count = ", ".join(result_types), len(result_types)
        op = self.op if "." in self.op else f"stablehlo.{self.op}"
        lines += [
            f'%r:{count} = "{op}"({", ".join(names)}) {self.regions and f"({self.regions})"}',
            f"  {{{self.attributes}}} : ({', '.join(operand_types)}) -> ({results})",
            f"return {', '.join(f'%r#{i}' for i in range(count))} : {results}",
        ]
        return "\n".join([f"func.func @main({arguments}) -> ({results}) {{", *lines, "}"])


def is_vector(spec):
    return "=" in spec


def element_of(spec):
    return spec.replace("=", ":").split(":")[0]


def axes_of(spec):
    return "" if is_vector(spec) else spec.partition(":")[2]


def shape_of(spec, sizes):
    if is_vector(spec):
        return vector_of(spec, sizes).shape
    return tuple(sizes[axis] if axis.isalpha() else int(axis) for axis in axes_of(spec))


def vector_of(spec, sizes):
    """Rows are separated by `/`."""
    element, rows = spec.split("=")
    values = [[eval(entry, {}, sizes) for entry in row.split(";")] for row in rows.split("/")]
    return np.array(values if "/" in rows else values[0], DTYPES[element])


def type_of(spec, shape):
    """None in `shape` is a dynamic size."""
    sizes = "".join(f"{'?' if size is None else size}x" for size in shape)
    return f"tensor<{sizes}{SPELLINGS.get(element_of(spec), element_of(spec))}>"


def ints(**lists):
    return ", ".join(f"{k} = array<i64: {', '.join(map(str, x))}>" for k, x in lists.items())


def call(target, attributes=""):
    return f'call_target_name = "{target}"' + (attributes and f", {attributes}")


def lapack(name, **letters):
    config = ", ".join(f"{key} = {ord(letter)} : ui8" for key, letter in letters.items())
    return call(f"lapack_{name}_ffi", f"mhlo.backend_config = {{{config}}}")


ADD = body("add")
DOT = "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], "
DOT += "lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [1]"
MATMUL = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]"
CONV = "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>"
GROUPS = CONV + ", feature_group_count = {} : i64, batch_group_count = {} : i64"
NORM = "epsilon = 0.5 : f32, feature_index = 1 : i64"
ROWS = "#stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], "
ROWS = f"dimension_numbers = {ROWS}index_vector_dim = 1>"
BATCHED = """dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1],
  operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1],
  index_vector_dim = 1>"""
SCATTER = """scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
  inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"""
BATCHED_SCATTER = """scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1],
  input_batching_dims = [0], scatter_indices_batching_dims = [0],
  scatter_dims_to_operand_dims = [1], index_vector_dim = 1>"""
SOLVE = "lower = true, unit_diagonal = true, transpose_a = #stablehlo<transpose NO_TRANSPOSE>"
RAGGED = f"""ragged_dot_dimension_numbers = #chlo.ragged_dot<{MATMUL.replace("[0]", "[1]")},
  lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>"""


def fft(kind):
    return f"fft_type = #stablehlo<fft_type {kind}>, {ints(fft_length=[4])}"


SAMPLES = [
    *(
        Sample(op, "f32:ab f32:ab -> f32:ab")
        for op in (
            "add",
            "subtract",
            "multiply",
            "divide",
            "remainder",
            "power",
            "atan2",
            "maximum",
            "minimum",
        )
    ),
    *(
        Sample(op, "i32:ab i32:ab -> i32:ab")
        for op in (
            "and",
            "or",
            "xor",
            "shift_left",
            "shift_right_arithmetic",
            "shift_right_logical",
        )
    ),
    *(Sample(f"chlo.{op}", "f32:a f32:a -> f32:a") for op in ("next_after", "zeta")),
    Sample("tanh", "f32:ab -> f32:ab"),
    Sample("abs", "c64:a -> f32:a"),
    Sample("convert", "f32:a -> i32:a"),
    Sample("complex", "f32:a f32:a -> c64:a"),
    Sample(
        "compare",
        "f32:a f32:a -> i1:a",
        "comparison_direction = #stablehlo<comparison_direction LT>",
    ),
    Sample("select", "i1:ab f32:ab f32:ab -> f32:ab"),
    Sample("clamp", "f32:a f32:a f32:a -> f32:a"),
    Sample("map", "f32:a f32:a -> f32:a", ints(dimensions=[0]), ADD),
    Sample("bitcast_convert", "i8:a4 -> f32:a"),
    Sample("chlo.broadcast_add", "f32:ab f32:b -> f32:ab"),
    Sample("mhlo.stochastic_convert", "f32:a ui32:a -> i32:a"),
    Sample("uniform_quantize", "f32:3a -> q0:3a"),
    Sample("uniform_dequantize", "q1:a3 -> f32:a3"),
    Sample("add", "q0:3a q:3a -> q0:3a"),
    # Data movement
    Sample("transpose", "f32:ab -> f32:ba", ints(permutation=[1, 0])),
    Sample("transpose", "q0:3a -> q1:a3", ints(permutation=[1, 0])),
    Sample("reverse", "f32:ab -> f32:ab", ints(dimensions=[1])),
    Sample("reshape", "f32:34 -> f32:26"),
    Sample("reshape", "q0:34 -> q1:134"),
    Sample("broadcast_in_dim", "f32:4 -> f32:34", ints(broadcast_dimensions=[1])),
    Sample("broadcast_in_dim", "q0:3 -> q1:43", ints(broadcast_dimensions=[1])),
    Sample("broadcast", "f32:a -> f32:2a", ints(broadcast_sizes=[2])),
    Sample("concatenate", "f32:a1 f32:a1 -> f32:a2", "dimension = 1 : i64"),
    Sample(
        "slice",
        "f32:a -> f32:2",
        ints(start_indices=[0], limit_indices=[2], strides=[1]),
        broken=("f32:1",),
    ),
    Sample("dynamic_slice", "f32:a i32 -> f32:2", ints(slice_sizes=[2]), broken=("f32:1 i32",)),
    Sample("dynamic_update_slice", "f32:a f32:2 i32 -> f32:a", broken=("f32:2 f32:3 i32",)),
    Sample(
        "pad",
        "f32:4 f32 -> f32:4",
        ints(edge_padding_low=[-4], edge_padding_high=[1], interior_padding=[1]),
        broken=("f32:1 f32",),
    ),
    Sample("dynamic_iota", "i32=a;b -> f32:ab", "iota_dimension = 1 : i64", broken=("i32=-1;2",)),
    Sample(
        "dynamic_reshape", "f32:ab i64=b;a -> f32:ba", broken=("f32:23 i64=-2;-3", "f32:23 i64=4;2")
    ),
    Sample(
        "dynamic_broadcast_in_dim",
        "f32:b i32=a;b -> f32:ab",
        ints(broadcast_dimensions=[1]),
        broken=("f32:2 i32=-1;2", "f32:2 i32=3;3"),
    ),
    Sample(
        "dynamic_pad",
        "f32:a f32 i32=1 i32=-1 i32=0 -> f32:a",
        broken=("f32:3 f32 i32=0 i32=0 i32=-1", "f32:3 f32 i32=-2 i32=-2 i32=0"),
    ),
    Sample(
        "real_dynamic_slice",
        "f32:a i32=0 i32=a i32=1 -> f32:a",
        broken=("f32:3 i32=0 i32=3 i32=0", "f32:3 i32=0 i32=4 i32=1", "f32:3 i32=2 i32=1 i32=1"),
    ),
    Sample("set_dimension_size", "f32:ab i32 -> f32:1b", "dimension = 0 : i64"),
    # Indexing
    Sample(
        "gather",
        "f32:ab i32:n1 -> f32:n2",
        f"{ROWS}, {ints(slice_sizes=[1, 2])}",
        broken=("f32:31 i32:21", "f32:03 i32:21", "f32:33 i32:22"),
    ),
    Sample("gather", "f32:nb i32:n1 -> f32:n", f"{BATCHED}, {ints(slice_sizes=[1, 1])}"),
    Sample(
        "dynamic_gather",
        "f32:ab i32:n1 i32=1;b -> f32:nb",
        ROWS,
        broken=(
            "f32:33 i32:21 i32=1;4",
            "f32:33 i32:21 i32=2;3",
            "f32:33 i32:21 i32=1;-1",
            "f32:03 i32:21 i32=0;3",
        ),
    ),
    Sample(
        "scatter",
        "f32:ab i32:n1 f32:n2 -> f32:ab",
        SCATTER,
        ADD,
        ("f32:52 i32:11 f32:19", "f32:52 i32:12 f32:12"),
    ),
    Sample(
        "scatter",
        "f32:nb f32:nb i32:n1 f32:n f32:n -> f32:nb f32:nb",
        BATCHED_SCATTER,
        body("add", 2),
    ),
    Sample(
        "torch_index_select",
        "f32:na i32:nb -> f32:nb",
        "dim = 1 : i64, batch_dims = 1 : i64",
        broken=("f32:20 i32:23",),
    ),
    # Products
    Sample("dot", "f32:k f32:k -> f32"),
    Sample(
        "dot_general",
        "f32:nak f32:nkb -> f32:nab",
        f"dot_dimension_numbers = #stablehlo.dot<{DOT}>",
    ),
    Sample(
        "dot_general", "q:ak q1:k3 -> q1:a3", f"dot_dimension_numbers = #stablehlo.dot<{MATMUL}>"
    ),
    Sample(
        "dot_general", "f32:ak q:kb -> f32:ab", f"dot_dimension_numbers = #stablehlo.dot<{MATMUL}>"
    ),
    Sample("einsum", "f32:ak f32:kb -> f32:ab", 'einsum_config = "ik,kj->ij"'),
    Sample("unary_einsum", "f32:aab -> f32:b", 'einsum_config = "iij->j"'),
    Sample("chlo.ragged_dot", "f32:ak f32:nkb i32:n -> f32:ab", RAGGED),
    Sample("convolution", "f32:n4k f32:2kb -> f32:n3b", GROUPS.format(1, 1)),
    Sample("convolution", "q:n4k q:2kb -> q:n3b", GROUPS.format(1, 1)),
    Sample(
        "convolution",
        "f32:n44 f32:226 -> f32:n36",
        GROUPS.format(2, 1),
        broken=("f32:145 f32:226", "f32:144 f32:225"),
    ),
    Sample(
        "convolution",
        "f32:44k f32:2k6 -> f32:236",
        GROUPS.format(1, 2),
        broken=("f32:542 f32:226",),
    ),
    Sample(
        "dynamic_conv",
        "f32:n44k f32:22kb i32=0;1/1;0 -> f32:n44b",
        GROUPS.format(1, 1).replace("0, ", "0, 1, "),
    ),
    # Reductions and windows
    Sample("reduce", "f32:ab f32:ab f32 f32 -> f32:a f32:a", ints(dimensions=[1]), body("add", 2)),
    Sample(
        "reduce_window",
        "f32:a4 f32:a4 f32 f32 -> f32:a3 f32:a3",
        ints(window_dimensions=[1, 2]),
        body("add", 2),
        ("f32:24 f32:25 f32 f32",),
    ),
    Sample(
        "select_and_scatter",
        "f32:a4 f32:a3 f32 -> f32:a4",
        ints(window_dimensions=[1, 2]),
        f"{less()}, {ADD}",
        ("f32:24 f32:24 f32",),
    ),
    Sample("sort", "f32:ab f32:ab -> f32:ab f32:ab", "dimension = 0 : i64", less(2)),
    Sample("chlo.top_k", "f32:ab -> f32:a2 i32:a2", "k = 2 : i64", broken=("f32:31",)),
    Sample("batch_norm_inference", "f32:ab f32:b f32:b f32:b f32:b -> f32:ab", NORM),
    Sample("batch_norm_training", "f32:ab f32:b f32:b -> f32:ab f32:b f32:b", NORM),
    Sample("batch_norm_grad", "f32:ab f32:b f32:b f32:b f32:ab -> f32:ab f32:b f32:b", NORM),
    Sample(
        "rng",
        "f32 f32 i64=a;b -> f32:ab",
        "rng_distribution = #stablehlo<rng_distribution NORMAL>",
        broken=("f32 f32 i64=2;-1",),
    ),
    Sample(
        "chlo.scan",
        "f32:n f32:n -> f32:n",
        "dimension = 0 : i64, operandSegmentSizes = array<i32: 2, 0>, "
        "resultSegmentSizes = array<i32: 1, 0>",
        ADD,
    ),
    # Linear algebra
    Sample("fft", "c64:a4 -> c64:a4", fft("FFT"), broken=("c64:25",)),
    Sample("fft", "f32:a4 -> c64:a3", fft("RFFT"), broken=("f32:23",)),
    Sample("fft", "c64:a3 -> f32:a4", fft("IRFFT"), broken=("c64:24",)),
    Sample("cholesky", "f32:naa -> f32:naa", "lower = true"),
    Sample("triangular_solve", "f32:naa f32:nab -> f32:nab", f"left_side = true, {SOLVE}"),
    Sample("triangular_solve", "f32:bb f32:ab -> f32:ab", f"left_side = false, {SOLVE}"),
    Sample("custom_call", "f32:naa -> f32:naa i32:n", lapack("spotrf", uplo="L")),
    Sample(
        "custom_call",
        "f32:naa f32:nab -> f32:nab",
        lapack("strsm", side="L", uplo="L", diag="U", trans_x="N"),
    ),
    Sample(
        "custom_call",
        "f32:n43 f32:n2 -> f32:n43",
        lapack("sorgqr"),
        broken=("f32:143 f32:14", "f32:134 f32:12"),
    ),
    Sample(
        "custom_call",
        "f32:na f32:na f32:na f32:nab -> f32:na f32:na f32:na f32:nab i32:n",
        lapack("sgtsv"),
    ),
]
