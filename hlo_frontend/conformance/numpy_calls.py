"""How to call each function of `jax.numpy`, and each method of its arrays.

A row is some names, and a call whose first parameter is the function so named. The other
parameters are arguments, as `arguments.py` draws them; `dtype` is the dtype under test.
"""

import jax.numpy as jnp
import numpy as np

from hlo_frontend.conformance.table import Rows

_REDUCTIONS = """all amax amin any argmax argmin count_nonzero max mean median min nanargmax
    nanargmin nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar prod ptp std sum var
    average minmax"""

NUMPY: Rows = [
    (
        f"""abs absolute acos acosh angle arccos arccosh arcsin arcsinh arctan arctanh around array
        asarray asin asinh atan atanh atleast_1d atleast_2d atleast_3d bitwise_count bitwise_invert
        bitwise_not cbrt ceil conj conjugate copy cos cosh deg2rad degrees ediff1d exp exp2 expm1
        fabs flip floor frexp i0 imag invert iscomplex isfinite isinf isnan isneginf isposinf isreal
        log log10 log1p log2 logical_not modf nan_to_num negative ones_like positive rad2deg radians
        ravel real reciprocal rint round sign signbit sin sinc sinh spacing sqrt square squeeze tan
        tanh transpose trunc zeros_like cumprod cumsum nancumprod nancumsum {_REDUCTIONS}""",
        lambda f, x: f(x),
    ),
    (
        """add allclose append arctan2 array_equal array_equiv atan2 bitwise_and bitwise_left_shift
        bitwise_or bitwise_right_shift bitwise_xor copysign divide divmod equal float_power
        floor_divide fmax fmin fmod greater greater_equal heaviside hypot isclose isin kron
        left_shift less less_equal logaddexp logaddexp2 logical_and logical_or logical_xor maximum
        minimum mod multiply nextafter not_equal outer pow power remainder right_shift subtract
        true_divide vdot""",
        lambda f, x, x2: f(x, x2),
    ),
    (
        """argmax argsort cumulative_prod cumulative_sum diff gradient max mean median sort sum
        trapezoid unstack unwrap""",
        lambda f, m: f(m, axis=0),
    ),
    (
        """corrcoef cov diag diagflat diagonal fliplr flipud matrix_transpose rot90 sort_complex
        trace tril triu vstack""",
        lambda f, m: f(m),
    ),
    ("diag polyder polyint vander", lambda f, v: f(v)),
    # On the most negative integer, the loop that JAX emits for these two never ends.
    ("gcd lcm", lambda f, tall, tall2: f(tall, tall2)),
    ("poly", lambda f, smooth: f(smooth)),
    ("roots", lambda f, square: f(square[1], strip_zeros=False)),
    ("polyadd polysub polyval", lambda f, v, short: f(v, short)),
    # The kernel is finite: whether padding times NaN is NaN depends on the dtype in XLA.
    ("convolve correlate polymul", lambda f, v, tall: f(v, tall[0])),
    ("polydiv", lambda f, smooth, square: f(smooth, square[1, :3])),
    ("polyfit", lambda f, ascending, smooth: f(ascending, smooth, 2)),
    ("dot matmul", lambda f, m, wide: f(m, wide)),
    ("cross inner tensordot vecdot", lambda f, m, m2: f(m, m2)),
    ("matvec", lambda f, m, short: f(m, short)),
    ("vecmat", lambda f, v, m: f(v, m)),
    ("einsum", lambda f, cube, m, v: f("ijk,ij,l->kl", cube, m, v)),
    ("block column_stack concat concatenate dstack hstack stack", lambda f, x, x2: f([x, x2])),
    ("broadcast_arrays", lambda f, x, short: f(x, short)),
    ("ix_", lambda f, i, i2: f(i, i2)),
    ("meshgrid", lambda f, v, short: f(v, short)),
    ("lexsort", lambda f, wide: f(wide)),
    ("argpartition partition top_k", lambda f, wide: f(wide, 2)),
    ("percentile nanpercentile", lambda f, m: f(m, jnp.array([10.0, 50.0]), axis=0)),
    ("quantile nanquantile", lambda f, m: f(m, 0.3, axis=0)),
    ("argwhere flatnonzero nonzero", lambda f, x: f(x, size=9)),
    ("unique unique_all unique_counts unique_inverse unique_values", lambda f, x: f(x, size=9)),
    ("intersect1d setdiff1d setxor1d union1d", lambda f, x, x2: f(x, x2, size=9)),
    ("searchsorted", lambda f, ascending, x: f(ascending, x)),
    ("searchsorted", lambda f, ascending, x: f(ascending, x, "right", method="sort")),
    ("digitize", lambda f, x, ascending: f(x, ascending)),
    ("interp", lambda f, x, ascending, smooth: f(x, ascending, smooth)),
    ("bincount", lambda f, stray, v: f(stray, v, length=4)),
    ("histogram histogram_bin_edges", lambda f, x: f(x, 4, range=(-3.1, 4.3))),
    ("histogram2d", lambda f, v, v2: f(v, v2, 3, [(-3.1, 4.3)] * 2)),
    ("histogramdd", lambda f, m: f(m, 2, [(-3.1, 4.3)] * 3)),
    ("clip", lambda f, x, x2, x3: f(x, x2, x3)),
    ("where", lambda f, mask, x, x2: f(mask, x, x2)),
    ("select", lambda f, mask, mask2, x, x2: f([mask, mask2], [x, x2])),
    ("piecewise", lambda f, x, mask: f(x, [mask], [lambda y: y * y, 1])),
    ("choose", lambda f, places, m, m2: f(places, [m, m2], mode="wrap")),
    ("compress", lambda f, flags, m: f(flags, m, 0, size=3)),
    ("extract", lambda f, mask, x: f(mask, x, size=4)),
    ("take", lambda f, m, stray: f(m, stray, axis=1)),
    ("take_along_axis", lambda f, m, places: f(m, places, 1)),
    ("place", lambda f, x, mask, short: f(x, mask, short, inplace=False)),
    ("put", lambda f, x, stray, v: f(x, stray, v, inplace=False)),
    ("put_along_axis", lambda f, m, i, v: f(m, i[:, None], v[:, None], 1, inplace=False)),
    ("fill_diagonal", lambda f, m, scalar: f(m, scalar, inplace=False)),
    ("insert", lambda f, m, v: f(m, 1, v, axis=1)),
    ("delete", lambda f, m: f(m, 1, axis=1)),
    ("ldexp", lambda f, m, places: f(m, places - 1)),
    ("roll", lambda f, x, k: f(x, k)),
    ("expand_dims", lambda f, x: f(x, 0)),
    ("repeat tile", lambda f, x: f(x, 2)),
    ("repeat", lambda f, m, i: f(m, i, 0, total_repeat_length=7)),
    ("reshape", lambda f, x: f(x, (1, -1))),
    ("resize", lambda f, x: f(x, (4, 7))),
    ("broadcast_to", lambda f, x: f(x, (2, *x.shape))),
    ("moveaxis rollaxis swapaxes", lambda f, cube: f(cube, 2, 0)),
    ("permute_dims", lambda f, cube: f(cube, (1, 2, 0))),
    ("array_split dsplit hsplit split vsplit", lambda f, cube: f(cube, [1, 2])),
    ("pad", lambda f, x, scalar: f(x, 2, constant_values=scalar)),
    ("pad", lambda f, m: [f(m, (1, 2), how) for how in ("edge", "reflect", "wrap", "maximum")]),
    ("astype", lambda f, x: [f(x, type) for type in (bool, "int8", "uint32", "bfloat16", "F")]),
    ("packbits unpackbits", lambda f, m: f(m)),
    ("full_like", lambda f, x, scalar: f(x, scalar)),
    ("empty_like", lambda f, x: f(x).at[...].set(x)),
    ("empty", lambda f, x: f(x.shape, x.dtype).at[...].set(x)),
    ("full", lambda f, scalar: f((2, 3), scalar)),
    ("arange eye identity ones tri zeros", lambda f, dtype: f(4, dtype=dtype)),
    ("indices", lambda f, dtype: f((2, 3), dtype)),
    ("linspace logspace geomspace", lambda f, positive, positive2: f(positive, positive2, 4)),
    ("bartlett blackman hamming hanning diag_indices tril_indices triu_indices", lambda f: f(6)),
    ("kaiser", lambda f: f(6, 2.5)),
    ("mask_indices", lambda f: f(4, jnp.triu, size=10)),
    ("diag_indices_from tril_indices_from triu_indices_from", lambda f, square: f(square)),
    ("ravel_multi_index", lambda f, i, stray: f((i, stray), (3, 4), mode="clip")),
    ("unravel_index", lambda f, stray: f(stray, (2, 3))),
    ("apply_along_axis", lambda f, m: f(jnp.cumsum, 0, m)),
    ("apply_over_axes", lambda f, cube: f(jnp.max, cube, (0, 2))),
    ("fromfunction", lambda f, dtype: f(jnp.multiply, (2, 3), dtype=dtype)),
    ("frompyfunc", lambda f, m: f(jnp.maximum, 2, 1).accumulate(m)),
    ("vectorize", lambda f, m, short: f(jnp.dot, signature="(n),(n)->()")(m, short)),
    ("frombuffer", lambda f, dtype: f(np.arange(4).astype(dtype).tobytes(), dtype)),
    ("fromstring", lambda f, dtype: f("1 0 1", dtype, sep=" ")),
    ("c_ r_", lambda f, v, v2: f[v, v2]),
    ("mgrid ogrid", lambda f: f[0:3, 0:1:4j]),
    ("add maximum", lambda f, m, i: (f.reduce(m), f.accumulate(m), f.at(m, i, m, inplace=False))),
]

FFT: Rows = [
    (
        "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn",
        lambda f, tall: f(tall),
    ),
    ("fft ifft irfft rfft", lambda f, signal: f(signal, 12, norm="ortho")),
    ("fftshift ifftshift", lambda f, x: f(x)),
    ("fftfreq rfftfreq", lambda f, dtype: f(7, 0.5, dtype=dtype)),
]

LINALG: Rows = [
    ("cond det eig eigvals inv slogdet", lambda f, square: f(square)),
    ("cholesky eigh eigvalsh", lambda f, definite: f(definite)),
    ("matrix_rank pinv qr svd svdvals", lambda f, tall: f(tall)),
    ("svd", lambda f, tall: f(tall.T, full_matrices=False)),
    ("qr", lambda f, tall: f(tall, "complete")),
    ("diagonal matrix_norm matrix_transpose norm trace vector_norm", lambda f, m: f(m)),
    ("norm", lambda f, tall: [f(tall, order) for order in (1, 2, np.inf, "nuc")]),
    ("solve", lambda f, square, tall: f(square, tall)),
    ("lstsq", lambda f, tall, smooth: f(tall, smooth)),
    ("tensorsolve", lambda f, square, smooth: f(square, smooth)),
    ("tensorinv", lambda f, square: f(square, 1)),
    ("matrix_power", lambda f, square: f(square, 3)),
    ("cross tensordot vecdot", lambda f, m, m2: f(m, m2)),
    ("matmul", lambda f, m, wide: f(m, wide)),
    ("multi_dot", lambda f, m, wide, v: f([m, wide, v])),
    ("outer", lambda f, v, short: f(v, short)),
]

_OPERATORS = """add and eq floordiv ge gt le lshift lt mod mul ne or pow rshift sub truediv xor"""

METHODS: Rows = [
    (
        """T __abs__ __invert__ __neg__ __pos__ all any argmax argmin byteswap conj conjugate copy
        cumprod cumsum flatten imag max mean min prod ptp ravel real round squeeze std sum transpose
        var""",
        lambda f, x: f(x),
    ),
    (" ".join(f"__{name}__" for name in _OPERATORS.split()), lambda f, x, x2: f(x, x2)),
    ("argsort diagonal mT sort trace", lambda f, m: f(m)),
    ("__matmul__ dot", lambda f, m, wide: f(m, wide)),
    (
        "__getitem__",
        lambda f, cube, i, k: (f(cube, (i, ..., i)), f(cube, np.s_[::-2, k, None, 1:])),
    ),
    ("argpartition repeat", lambda f, m: f(m, 2)),
    ("astype", lambda f, x: f(x, "int32")),
    ("view", lambda f, cube: [f(cube, type) for type in ("uint8", "int32")]),
    ("choose", lambda f, places, m, m2: f(places, [m, m2], mode="clip")),
    ("clip", lambda f, x, x2: f(x, x2)),
    ("compress", lambda f, m, flags: f(m, flags, 0, size=3)),
    ("nonzero", lambda f, m: f(m, size=4)),
    ("reshape", lambda f, x: f(x, -1)),
    ("searchsorted", lambda f, ascending, x: f(ascending, x)),
    ("swapaxes", lambda f, cube: f(cube, 0, 2)),
    ("take", lambda f, x, stray: f(x, stray)),
]

_MODES = "clip", "drop", "fill"

AT: Rows = [
    (
        "add divide max min multiply power set subtract",
        lambda f, m, stray, i, m2: [
            *(f(m, stray, m2, mode=mode) for mode in _MODES),
            f(m, i, m2, mode="promise_in_bounds"),
        ],
    ),
    ("add multiply set", lambda f, m, v: f(m, np.s_[:, 1], v)),
    ("apply", lambda f, m, stray: [f(m, stray, jnp.square, mode=mode) for mode in _MODES]),
    (
        "get",
        lambda f, m, stray, i: [
            *(f(m, stray, mode=mode) for mode in _MODES),
            f(m, i, mode="promise_in_bounds"),
        ],
    ),
]

EXCUSED = {
    "it works on types, shapes or Python objects, not on the elements of arrays": """
        broadcast_shapes can_cast einsum_path iscomplexobj isdtype isrealobj isscalar issubdtype
        iterable ndim promote_types result_type shape size""",
    "it reads or writes files, text or foreign memory": """array_repr array_str from_dlpack
        get_printoptions load printoptions save savez set_printoptions""",
    "JAX does not implement it": "fromfile fromiter",
    "the shape of its result depends on the data, so JAX cannot trace it": "trim_zeros",
}
"""The functions of `jax.numpy` that have no row, by the reason."""
