"""Products, convolutions and pools have the names by which other compilers know them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from oracles import mlir_opt
from support import assert_matches_symbolically, sample

import hlo_frontend as hf
from conversion.dialects.linalg_sliding import CONVOLUTIONS, POOLS


def conv(layouts, groups=1):
    steps = (2, 1, 2)[: len(layouts.split()[0]) - 2]
    return partial(
        lax.conv_general_dilated,
        window_strides=steps,
        padding="SAME",
        rhs_dilation=(1, 2, 1)[: len(steps)],
        dimension_numbers=tuple(layouts.split()),
        feature_group_count=groups,
    )


def pool(combine, start, *window):
    def function(x):
        return lax.reduce_window(x, np.array(start, x.dtype), combine, window, window, "SAME")

    return function


def dot(equation, **options):
    return partial(jnp.einsum, equation, **options)


NHWC, NCHW = "NHWC HWIO NHWC", "NCHW OIHW NCHW"
NDHWC, NCDHW = "NDHWC DHWIO NDHWC", "NCDHW OIDHW NCDHW"
CASES = [
    ("conv_1d_nwc_wcf", conv("NWC WIO NWC"), (2, 7, 3), (3, 3, 4)),
    ("conv_1d_ncw_fcw", conv("NCW OIW NCW"), (2, 3, 7), (4, 3, 3)),
    ("conv_2d_nhwc_hwcf", conv(NHWC), (1, 7, 6, 3), (3, 2, 3, 4)),
    ("conv_2d_nhwc_hwcf", conv(NHWC), (2, 1, 1, 1), (1, 1, 1, 1)),
    ("conv_2d_nhwc_hwcf", conv("NHWC HWOI NHWC"), (2, 7, 6, 3), (3, 2, 4, 3)),
    ("conv_2d_nhwc_fhwc", conv("NHWC OHWI NHWC"), (2, 7, 6, 3), (4, 3, 2, 3)),
    ("conv_2d_nchw_fchw", conv(NCHW), (2, 1, 7, 6), (1, 1, 3, 2)),
    ("conv_2d_nchw_fchw", conv("NCHW IOWH NCHW"), (2, 3, 7, 6), (3, 4, 3, 2)),
    ("conv_3d_ndhwc_dhwcf", conv(NDHWC), (2, 4, 5, 4, 2), (2, 2, 3, 2, 3)),
    ("conv_3d_ncdhw_fcdhw", conv(NCDHW), (2, 2, 4, 5, 4), (3, 2, 2, 2, 3)),
    ("depthwise_conv_1d_nwc_wc", conv("NWC WIO NWC", 3), (2, 7, 3), (3, 1, 3)),
    ("depthwise_conv_1d_ncw_cw", conv("NCW OIW NCW", 3), (2, 3, 7), (3, 1, 2)),
    ("depthwise_conv_1d_nwc_wcm", conv("NWC WIO NWC", 3), (2, 7, 3), (3, 1, 6)),
    ("depthwise_conv_2d_nhwc_hwc", conv(NHWC, 4), (2, 7, 6, 4), (3, 2, 1, 4)),
    ("depthwise_conv_2d_nchw_chw", conv(NCHW, 4), (2, 4, 7, 6), (4, 1, 3, 2)),
    ("depthwise_conv_2d_nhwc_hwcm", conv(NHWC, 4), (2, 7, 6, 4), (3, 2, 1, 8)),
    ("depthwise_conv_3d_ndhwc_dhwc", conv(NDHWC, 2), (2, 4, 5, 4, 2), (2, 2, 3, 1, 2)),
    ("depthwise_conv_3d_ncdhw_cdhw", conv(NCDHW, 2), (2, 2, 4, 5, 4), (2, 1, 2, 2, 3)),
    ("depthwise_conv_3d_ndhwc_dhwcm", conv(NDHWC, 2), (2, 4, 5, 4, 2), (2, 2, 3, 1, 6)),
    ("conv_2d_ngchw_gfchw", conv(NCHW, 2), (2, 4, 7, 6), (6, 2, 3, 2)),
    ("conv_2d_ngchw_gfchw", conv(NCHW, 2), (2, 2, 7, 6), (6, 1, 3, 2)),
    ("conv_2d_ngchw_gfchw", conv("NCW OIW NCW", 2), (2, 4, 7), (6, 2, 3)),
    ("conv_2d_nhwgc_gfhwc", conv(NHWC, 2), (2, 7, 6, 4), (3, 2, 2, 6)),
    ("pooling_nhwc_max", pool(lax.max, -np.inf, 1, 2, 3, 1), (2, 7, 6, 3)),
    ("pooling_nhwc_min", pool(lax.min, np.inf, 1, 1, 2, 3), (2, 3, 7, 6)),
    ("pooling_nchw_sum", pool(lax.add, 0, 1, 1, 2, 3), (2, 3, 7, 6)),
    ("pooling_nhwc_sum", pool(lax.add, 0, 2, 3), (7, 6)),
    ("pooling_nwc_max", pool(lax.max, -np.inf, 1, 2, 1), (2, 7, 3)),
    ("pooling_ncw_max", pool(lax.max, -np.inf, 1, 1, 2), (2, 3, 7)),
    ("pooling_ndhwc_max", pool(lax.max, -np.inf, 1, 1, 2, 2, 2), (2, 3, 4, 5, 4)),
    ("matmul", jnp.matmul, (2, 5, 4), (4, 6)),
    ("matmul", lambda x, w: x @ w.T, (5, 4), (6, 4)),
    ("matmul", dot("btx,bty->xy"), (2, 5, 4), (2, 5, 6)),
    ("matmul", dot("btd,dhk->bthk"), (2, 1, 4), (4, 3, 2)),
    ("matmul", partial(jnp.tensordot, axes=0), (2, 3), (4,)),
    ("batch_matmul", dot("bij,bkj->bik"), (2, 5, 4), (2, 6, 4)),
    ("batch_matmul", jnp.matmul, (2, 3, 5, 4), (2, 3, 4, 6)),
    ("batch_matmul", dot("bk,bk->b"), (2, 4), (2, 4)),
    ("contract", dot("btnh,bsnh->bnts"), (2, 5, 3, 4), (2, 6, 3, 4)),
    ("contract", dot("ijk,kjl->il"), (2, 3, 4), (4, 3, 5)),
    (
        "contract",
        partial(lax.dot_general, dimension_numbers=(((), ()), ((1,), (1,)))),
        (2, 3),
        (4, 3),
    ),
]
TYPED = [
    ("matmul", dot("ij,kj->ik", preferred_element_type="i4"), "u1", "u1"),
    ("matmul", dot("ij,kj->ik", preferred_element_type="i4"), "i1", "i1"),
    ("matmul", dot("ij,kj->ik", preferred_element_type="f4"), "bfloat16", "bfloat16"),
    ("matmul", dot("ij,kj->ik"), "c8", "c8"),
    ("matmul", dot("ij,kj->ik"), "?", "?"),
    ("pooling_nhwc_max_unsigned", pool(lax.max, 0, 2, 2), "u1"),
    ("pooling_nhwc_min", pool(lax.min, 127, 2, 2), "i1"),
    ("pooling_nhwc_sum", pool(lax.add, 0, 2, 2), "f2"),
]
PROGRAMS = [
    (name, f, [sample("f4", *x, seed=len(x)) for x in shapes]) for name, f, *shapes in CASES
]
PROGRAMS += [(name, f, [sample(x, 5, 4) for x in dtypes]) for name, f, *dtypes in TYPED]
each_program = pytest.mark.parametrize(
    ("name", "function", "args"), PROGRAMS, ids=[name for name, *_ in PROGRAMS]
)


@each_program
def test_it_is_named_and_right(name, function, args):
    text = str(hf.lower(function, *args))
    assert f"linalg.{name} " in text
    assert str(hf.parse(text)) == text
    for engine in ("numpy", "native"):
        hf.testing.assert_matches_jax(function, *args, engine=engine)


@each_program
def test_its_generic_form_is_recognised(name, function, args):
    plain = hf.opt(str(hf.lower(function, *args)), "linalg-generalize-named-ops")
    assert f"linalg.{name} " not in plain
    assert f"linalg.{name} " in hf.opt(plain, "linalg-specialize-generic-ops")


@pytest.mark.parametrize(
    ("function", "shapes", "sizes"),
    [
        (jnp.matmul, ("a, b, 4", "4, c"), [(2, 5, 4), (4, 6)]),
        (dot("abij,abkj->abik"), ("a, b, 1, d", "a, b, c, d"), [(2, 3, 1, 4), (2, 3, 5, 4)]),
        (conv(NHWC, 4), ("a, 2*b, c, 4", "3, 2, 1, 4"), [(2, 8, 6, 4), (3, 2, 1, 4)]),
        (conv(NHWC, 2), ("a, 8, 6, 4", "3, 2, 2, 6"), [(2, 8, 6, 4), (3, 2, 2, 6)]),
        (pool(lax.max, -np.inf, 1, 1, 2, 1, 1), ("a, b, 6, c, 2",), [(2, 3, 6, 3, 2)]),
    ],
)
def test_symbolic_sizes_are_merged_and_split_again(function, shapes, sizes, engine):
    args = tuple(sample("f4", *size) for size in sizes)
    module = hf.export(function, *jax.export.symbolic_args_specs(args, shapes))
    assert any(word in str(hf.lower(module)) for word in ("matmul", "conv_", "pooling_"))
    assert_matches_symbolically(function, shapes, args, engine=engine)


@pytest.mark.oracle
def test_stock_mlir_takes_every_one():
    lowered = (str(hf.lower(f, *args, target="upstream")) for _, f, args in PROGRAMS)
    mlir_opt("// -----\n".join(lowered), "--split-input-file")


@pytest.mark.oracle
def test_stock_mlir_gives_each_name_the_same_loops():
    def module(kind):
        count = len(kind.spatial()) if "n" in kind.order else 0
        sizes = dict(zip("ngcfdhwDHW", [2, 3, 4, 5, 6, 7, 8, 1, 2, 3], strict=True))
        image = sizes | dict.fromkeys("dhw", 50)
        types = [
            f"tensor<{'x'.join(str(own[x]) for x in letters)}xi32>"
            for letters, own in zip(kind.axes, (image, sizes, sizes), strict=True)
        ]
        steps = (
            f"{key} = dense<{values[:count]}> : tensor<{count}xi64>"
            for key, values in (("strides", [2, 3, 4]), ("dilations", [5, 6, 7]))
        )
        return f"""func.func @main(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) -> {types[2]} {{
          %0 = {kind.name} {{{", ".join(steps) if count else ""}}}
            ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) -> {types[2]}
          return %0 : {types[2]}
        }}"""

    modules = [module(kind) for kind in (*CONVOLUTIONS, *POOLS.values())]
    flags = "--split-input-file", "--linalg-generalize-named-ops"
    theirs = mlir_opt("\n// -----\n".join(modules), *flags).split("// -----")
    for text, generic in zip(modules, theirs, strict=True):
        ours = hf.parse(hf.opt(text, "linalg-generalize-named-ops"))
        stock = hf.parse(generic)
        [a], [b] = ([op for op in x.walk() if op.name == "linalg.generic"] for x in (ours, stock))
        assert (a.maps, a.iterators) == (b.maps, b.iterators), text
        assert [op.name for op in a.body] == [op.name for op in b.body], text


@pytest.mark.parametrize("target", ["linalg-ext", "upstream"])
@pytest.mark.parametrize("shape", ["2, 7, 6, 3", "n, h, 6, 3"])
def test_unfused_output_is_named_and_pads(shape, target, engine):
    def function(x, w):
        return jnp.exp(conv(NHWC)(x, w) * x[..., :1].sum()).transpose(0, 3, 1, 2)

    args = sample("f4", 2, 7, 6, 3) / 8, sample("f4", 3, 2, 3, 4) / 8
    specs = jax.export.symbolic_args_specs(args, (shape, None))
    lowered = hf.lower(function, *specs, fuse=False, target=target)
    names = {op.name for op in lowered.module.walk()}
    assert {"tensor.pad", "linalg.conv_2d_nhwc_hwcf", "linalg.exp", "linalg.transpose"} <= names
    np.testing.assert_allclose(lowered.compile(engine)(*args), function(*args), rtol=1e-5)
