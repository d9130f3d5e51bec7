"""How to call the single-device functions of `jax.lax`, `jax.nn`, `jax.random` and `jax.scipy`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hlo_frontend.conformance.table import Rows

_ROWS = lax.GatherDimensionNumbers((1,), (0,), (0,))
_INTO_ROWS = lax.ScatterDimensionNumbers((1,), (0,), (0,))
_MATMUL = ((1,), (0,)), ((), ())

LAX: Rows = [
    (
        """abs acos acosh acospi asin asinh asinpi atan atanh atanpi bessel_i0e bessel_i1e
        bitwise_not cbrt ceil clz conj cos cosh cospi digamma erf erf_inv erfc exp exp2 exp2m1 expm1
        floor imag is_finite lgamma log log1p log2 log2p1 logistic neg one_minus_square
        optimization_barrier population_count real reciprocal round rsqrt sign sin sinh sinpi sqrt
        square stage stop_gradient tan tanh tanpi""",
        lambda f, x: f(x),
    ),
    (
        """add atan2 atan2pi bitwise_and bitwise_or bitwise_xor complex div eq ge gt le lt max min
        mul mulhi ne nextafter pow rem shift_left shift_right_arithmetic shift_right_logical sub""",
        lambda f, x, x2: f(x, x2),
    ),
    ("clamp fma fmuladd", lambda f, x, x2, x3: f(x, x2, x3)),
    ("polynomial", lambda f, x, x2, x3: f(x, [x2, x3, x2])),
    (
        "igamma igamma_grad_a igammac random_gamma_grad",
        lambda f, positive, positive2: f(positive, positive2),
    ),
    ("zeta", lambda f, positive, x: f(jnp.ceil(positive) + 1, x)),
    ("polygamma", lambda f, positive, x: f(jnp.floor(positive) - 1, x)),
    ("betainc", lambda f, positive, positive2, fraction: f(positive, positive2, fraction)),
    ("integer_pow", lambda f, x: f(x, 3)),
    ("reduce_precision", lambda f, x: f(x, 4, 2)),
    (
        "convert_element_type",
        lambda f, x: [f(x, t) for t in ("int4", "float8_e4m3fn", "float8_e5m2")],
    ),
    ("bitcast_convert_type", lambda f, x: f(x, "uint8")),
    ("select select_n", lambda f, mask, x, x2: f(mask, x, x2)),
    ("cumlogsumexp cummax cummin cumprod cumsum", lambda f, m: (f(m), f(m, 1, reverse=True))),
    ("argmax argmin", lambda f, m: f(m, 0, "int32")),
    (
        "reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum reduce_xor rev",
        lambda f, cube: f(cube, (0, 2)),
    ),
    ("reduce", lambda f, cube, scalar: f(cube, scalar, lax.max, (1,))),
    (
        "reduce_window",
        lambda f, image: f(
            image, np.zeros((), image.dtype), lax.add, (1, 1, 3, 2), (1, 1, 2, 1), "SAME"
        ),
    ),
    (
        "reduce_window",
        lambda f, image: f(image, -np.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 2), "SAME"),
    ),
    ("sort unstack", lambda f, m: f(m)),
    ("sort_key_val", lambda f, m, places: f(m, places, 0)),
    ("top_k", lambda f, wide: f(wide, 2)),
    ("approx_max_k approx_min_k", lambda f, ascending: f(jnp.roll(ascending, 2), 2)),
    ("dot", lambda f, m, wide: f(m, wide)),
    ("dot_general", lambda f, m, cube: f(m, cube, (((1,), (1,)), ((0,), (0,))))),
    ("batch_matmul", lambda f, cube: f(cube, cube.mT)),
    ("scaled_dot", lambda f, tall, tall2: f(tall, tall2.T, dimension_numbers=_MATMUL)),
    ("ragged_dot", lambda f, tall, kernel: f(tall, kernel[:2, 0], jnp.array([1, 3], "int32"))),
    (
        "ragged_dot_general",
        lambda f, tall, tall2: f(
            tall.T,
            tall2,
            jnp.array([1, 3], "int32"),
            lax.RaggedDotDimensionNumbers(_MATMUL, [1], []),
        ),
    ),
    ("conv", lambda f, image, kernel: f(image, kernel, (2, 1), "SAME")),
    (
        "conv_general_dilated",
        lambda f, image, kernel: f(
            image, kernel[:, :2], (1, 2), [(2, -1), (0, 1)], (2, 1), (1, 2), None, 2
        ),
    ),
    (
        "conv_with_general_padding",
        lambda f, image, kernel: f(image, kernel, (1, 1), [(1, 1)] * 2, None, None),
    ),
    ("conv_transpose", lambda f, image, kernel: f(image[..., :3], kernel, (2, 2), "SAME")),
    ("conv_general_dilated_patches", lambda f, image: f(image, (2, 2), (2, 2), "VALID")),
    (
        "conv_general_dilated_local",
        lambda f, image, kernel: f(image[:, :1], kernel[:, :, :3, :], (2, 3), "VALID", (2, 2)),
    ),
    ("fft", lambda f, signal: f(signal, "fft", (32,))),
    ("broadcast expand_dims", lambda f, x: f(x, (0,))),
    ("broadcast_in_dim", lambda f, v: f(v, (2, *v.shape, 3), (1,))),
    ("broadcast_like", lambda f, scalar, x: f(scalar, x)),
    ("broadcast_to_rank", lambda f, x: f(x, 3)),
    ("collapse", lambda f, cube: f(cube, 0, 2)),
    ("reshape", lambda f, m: f(m, (m.size,), (1, 0))),
    ("squeeze", lambda f, m: f(m[:, :1], (1,))),
    ("transpose", lambda f, cube: f(cube, (2, 0, 1))),
    ("tile", lambda f, m: f(m, (2, 3))),
    ("concatenate stack", lambda f, m, m2: f([m, m2], 1)),
    ("split", lambda f, m: f(m, (1, 2), 1)),
    ("pad", lambda f, m, scalar: f(m, scalar, [(1, 2, 1), (-1, 1, 2)])),
    ("slice", lambda f, m: f(m, (0, 1), m.shape, (2, 1))),
    ("slice_in_dim", lambda f, m: f(m, 1, 3, axis=1)),
    ("index_in_dim", lambda f, m: f(m, 1, 1)),
    ("index_take", lambda f, m, i: f(m, (i, i), (0, 1))),
    ("dynamic_index_in_dim", lambda f, m, k: f(m, k)),
    ("dynamic_slice", lambda f, m, k: f(m, (k, k), (2, 2))),
    ("dynamic_slice_in_dim", lambda f, m, k: f(m, k, 2)),
    ("dynamic_update_slice", lambda f, m, short, k: f(m, short[None], (k, k))),
    ("dynamic_update_index_in_dim", lambda f, m, short, k: f(m, short, k, 0)),
    ("dynamic_update_slice_in_dim", lambda f, m, short, k: f(m, short[None], k, 0)),
    ("gather", lambda f, m, stray: f(m, stray[:, None], _ROWS, (1, 2), mode="clip")),
    (
        "scatter scatter_add scatter_max scatter_min scatter_mul scatter_sub",
        lambda f, m, stray, m2: f(m, stray[:, None], m2, _INTO_ROWS),
    ),
    (
        "scatter_apply",
        lambda f, m, i: f(m, i[:, None], lax.square, _INTO_ROWS, update_shape=m.shape),
    ),
    ("iota", lambda f, dtype: f(dtype, 5)),
    ("broadcasted_iota", lambda f, dtype: f(dtype, (2, 3), 1)),
    ("empty", lambda f, x: f(x.shape, x.dtype).at[...].set(x)),
    ("full", lambda f, scalar: f((2, 3), scalar)),
    ("full_like", lambda f, x, scalar: f(x, scalar)),
    ("shape_as_value", lambda f, m: f(m.shape)),
    ("cond", lambda f, k, x, x2: f(k > 2, lambda: x * x2, lambda: x)),
    ("switch", lambda f, k, x: f(k, [jnp.flip, jnp.square, jnp.zeros_like], x)),
    ("fori_loop", lambda f, x, x2: f(0, 3, lambda _, total: total * x2, x)),
    (
        "while_loop",
        lambda f, k, x: f(lambda s: s[0] < k, lambda s: (s[0] + 1, s[1] + x), (k * 0, x)),
    ),
    ("scan", lambda f, short, m: f(lambda total, row: (total + row, total), short, m)),
    ("associative_scan", lambda f, m: f(jnp.maximum, m)),
    ("map", lambda f, m: f(jnp.flip, m)),
    ("composite", lambda f, x: f(jnp.square, "example.square")(x)),
    ("platform_dependent", lambda f, x: f(x, cpu=jnp.square, default=jnp.flip)),
    (
        "custom_linear_solve",
        lambda f, positive, x: f(
            lambda y: y * positive, x, lambda _, y: y / positive, symmetric=True
        ),
    ),
    (
        "custom_root",
        lambda f, positive: f(
            lambda y: y * y - positive,
            positive,
            lambda *_: jnp.sqrt(positive),
            lambda g, y: y / g(jnp.ones_like(y)),
        ),
    ),
    ("dce_sink", lambda f, x: (f(x), x)[1]),
    ("after_all", lambda f, x: (f(lax.create_token()), x)[1]),
    (
        "rng_bit_generator",
        lambda f, key, dtype: [
            f(jax.random.bits(key, (4,), "uint32"), (3, 5), dtype, algorithm)
            for algorithm in lax.RandomAlgorithm.__members__.values()
        ],
    ),
]

LAX_LINALG: Rows = [
    ("eig hessenberg lu qr schur svd", lambda f, square: f(square)),
    ("lu qdwh", lambda f, tall: f(tall)),
    ("qr", lambda f, tall: f(tall, pivoting=True)),
    ("svd", lambda f, tall: f(tall, algorithm=lax.linalg.SvdAlgorithm.QR)),
    ("cholesky eigh tridiagonal", lambda f, definite: f(definite)),
    ("cholesky_update", lambda f, definite, smooth: f(jnp.triu(definite), smooth)),
    ("householder_product", lambda f, tall, tall2: f(tall, tall2[0])),
    ("ormqr", lambda f, tall, tall2, tall3: f(tall, tall2[0], tall3)),
    ("lu_pivots_to_permutation", lambda f, i: f(i, 9)),
    ("symmetric_product", lambda f, tall, definite: f(tall, definite, beta=0.5)),
    (
        "triangular_solve",
        lambda f, definite, tall: f(definite, tall.T, transpose_a=True, conjugate_a=True),
    ),
    (
        "tridiagonal_solve",
        lambda f, square, tall: f(square[0], jnp.diag(square, 0), square[2], tall),
    ),
]

NN: Rows = [
    (
        """celu elu gelu hard_sigmoid hard_silu hard_swish hard_tanh identity leaky_relu log1mexp
        log_sigmoid log_softmax logmeanexp logsumexp mish relu relu6 selu sigmoid silu soft_sign
        softmax softplus sparse_plus sparse_sigmoid squareplus standardize swish tanh""",
        lambda f, x: f(x),
    ),
    ("gelu", lambda f, x: f(x, approximate=False)),
    ("glu", lambda f, cube: f(cube)),
    ("one_hot", lambda f, stray, dtype: f(stray, 4, dtype=dtype)),
    (
        "dot_product_attention",
        lambda f, image, image2, image3: f(image, image2, image3, is_causal=True),
    ),
]

RANDOM: Rows = [
    ("PRNGKey key", lambda f, k: f(k)),
    ("clone key_data split", lambda f, key: f(key)),
    ("wrap_key_data", lambda f, key: f(jax.random.key_data(key))),
    ("fold_in", lambda f, key, k: f(key, k)),
    ("key", lambda f, k: jax.random.normal(f(k, impl="rbg"), (7,))),
    (
        "bits cauchy exponential gumbel laplace logistic maxwell normal rademacher uniform",
        lambda f, key, dtype: f(key, (4, 3), dtype),
    ),
    (
        "chisquare gamma loggamma lognormal pareto poisson rayleigh wald",
        lambda f, key, positive: f(key, positive),
    ),
    ("t", lambda f, key, positive: f(key, positive, positive.shape)),
    ("generalized_normal", lambda f, key, dtype: f(key, 1.5, (4,), dtype)),
    ("bernoulli geometric", lambda f, key, fraction: f(key, fraction)),
    ("beta f", lambda f, key, positive, positive2: f(key, positive, positive2)),
    ("double_sided_maxwell weibull_min", lambda f, key, dtype: f(key, 1.0, 2.0, (4,), dtype)),
    ("binomial", lambda f, key, positive, fraction: f(key, jnp.floor(positive * 9), fraction)),
    ("multinomial", lambda f, key, fraction: f(key, 9, jax.nn.softmax(fraction))),
    ("dirichlet", lambda f, key, positive: f(key, positive)),
    ("categorical permutation", lambda f, key, m: f(key, m)),
    ("choice", lambda f, key, v: (f(key, v, (4,)), f(key, v, (2,), replace=False))),
    ("randint", lambda f, key, dtype: f(key, (4, 3), 1, 100, dtype)),
    ("triangular", lambda f, key, fraction: f(key, 0.0, fraction, 1.0)),
    ("truncated_normal", lambda f, key, fraction: f(key, -fraction, fraction + 1)),
    ("multivariate_normal", lambda f, key, smooth, definite: f(key, smooth, definite)),
    ("ball orthogonal", lambda f, key, dtype: f(key, 3, dtype=dtype)),
]

SPECIAL: Rows = [
    (
        """cosm1 dawsn digamma entr erf erfc erfcinv erfcx erfinv expit factorial fresnel gamma
        gammaln gammasgn i0 i0e i1 i1e log_ndtr log_softmax loggamma logit logsumexp ndtr ndtri
        ndtri_exp sici softmax spence wofz""",
        lambda f, x: f(x),
    ),
    ("exp1 expi", lambda f, positive: f(positive)),
    ("erfinv logit ndtri", lambda f, fraction: f(fraction)),
    ("boxcox boxcox1p kl_div owens_t rel_entr xlog1py xlogy", lambda f, x, x2: f(x, x2)),
    (
        "beta betaln comb gammainc gammaincc poch zeta",
        lambda f, positive, positive2: f(positive, positive2),
    ),
    ("gammaincinv gammainccinv", lambda f, positive, fraction: f(positive, fraction)),
    (
        "betainc betaincinv hyp1f1",
        lambda f, positive, positive2, fraction: f(positive, positive2, fraction),
    ),
    ("hyp2f1", lambda f, positive, positive2, fraction: f(1.0, positive, positive2, fraction / 2)),
    ("expn iv jn kn polygamma yn", lambda f, positive: f(2, positive)),
    ("bessel_jn", lambda f, positive: f(positive, v=2, n_iter=20)),
    ("multigammaln", lambda f, positive: f(positive, 2)),
    ("bernoulli", lambda f: f(8)),
    ("sph_harm_y", lambda f, i, smooth, smooth2: f(i, i // 2, smooth, smooth2, n_max=2)),
]

SCIPY_LINALG: Rows = [
    ("det hessenberg inv lu lu_factor polar qr schur svd", lambda f, square: f(square)),
    ("cholesky eigh sqrtm", lambda f, definite: f(definite)),
    ("expm", lambda f, square: f(square / 8)),
    ("expm_frechet", lambda f, square, square2: f(square / 8, square2)),
    ("funm", lambda f, definite: f(definite, jnp.log)),
    ("rsf2csf", lambda f, square: f(*jax.scipy.linalg.schur(square))),
    ("cho_factor", lambda f, definite: f(definite)[0]),
    ("cho_solve", lambda f, definite, tall: f((definite, True), tall)),
    ("lu_solve", lambda f, definite, i, tall: f((definite, i), tall)),
    ("solve solve_triangular", lambda f, definite, tall: f(definite, tall)),
    ("solve_sylvester", lambda f, definite, definite2, square: f(definite, definite2, square)),
    ("qr_multiply", lambda f, tall, tall2: f(tall, tall2.T)),
    ("eigh_tridiagonal", lambda f, smooth, smooth2: f(smooth, smooth2[1:], eigvals_only=True)),
    ("block_diag hankel toeplitz", lambda f, v, short: f(v, short)),
    ("circulant fiedler", lambda f, v: f(v)),
    ("companion fiedler_companion", lambda f, square: f(square[1])),
    ("convolution_matrix", lambda f, v: f(v, 4)),
    ("leslie", lambda f, v, v2: f(v, v2[1:])),
    ("dft hadamard helmert hilbert invhilbert invpascal pascal", lambda f: f(4)),
]

SIGNAL: Rows = [
    (
        "convolve convolve2d correlate correlate2d fftconvolve",
        lambda f, signal, tall: f(signal, tall[:2]),
    ),
    ("detrend", lambda f, signal: f(signal)),
    ("stft welch", lambda f, signal: f(signal, nperseg=8)),
    ("csd", lambda f, signal, signal2: f(signal, signal2, nperseg=8)),
    ("istft", lambda f, image: f(image)),
]
