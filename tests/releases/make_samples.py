"""Saves small programs of an old JAX release, each with its inputs and that release's results.

Today's jaxlib cannot run their custom calls, so it cannot be their oracle. Run this with the old
jax and jaxlib installed, and give it a folder to write to. The files beside it come from
0.4.13, 0.4.30 and 0.4.38. With `--all` it saves every type of every program.
"""

import base64
import json
import lzma
import sys
import types
from functools import partial
from itertools import product
from pathlib import Path

import flatbuffers
import jax
import jax.numpy as jnp
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib import xla_client
from jax.lax import linalg
from jaxlib.mlir import ir

RELEASE = jax.__version_info__
DTYPES = ["float32", "complex128", "float64", "complex64"]


def adjoint(a):
    return jnp.conj(jnp.swapaxes(a, -1, -2))


# Vectors are known only up to a phase, so these give what does not depend on it.


def eigh(a, lower):
    vectors, values = linalg.eigh(a, lower=lower, symmetrize_input=False)
    return values, (vectors * values[..., None, :]) @ adjoint(vectors)


def svd(a, full):
    u, s, vt = linalg.svd(a, full_matrices=full)
    k = s.shape[-1]
    return s, (u[..., :k] * s[..., None, :]) @ vt[..., :k, :], u @ adjoint(u), adjoint(vt) @ vt


def eig(a, left, right):
    values, *vectors = linalg.eig(
        a, compute_left_eigenvectors=left, compute_right_eigenvectors=right
    )
    return values.sum(-1), *((x * values[..., None, :]) @ adjoint(x) for x in vectors)


def schur(a):
    form, basis = linalg.schur(a)
    return basis @ form @ adjoint(basis), jnp.tril(form, -2)


def schur_form(a):
    return jnp.trace(linalg.schur(a, compute_schur_vectors=False)[0], axis1=-1, axis2=-2)


def cholesky(a):
    return linalg.cholesky(a @ adjoint(a) + jnp.eye(a.shape[-1], dtype=a.dtype))


def solve(a, b, **options):
    return linalg.triangular_solve(a + 4 * jnp.eye(a.shape[-1], dtype=a.dtype), b, **options)


def programs():
    """A name, a function, and its arguments' shapes, in which b, m and n may stay symbolic."""
    square, tall, wide = "b, n, n", "b, m, n", "b, n, m"
    yield "cholesky", cholesky, [square]
    yield "cholesky-indefinite", linalg.cholesky, ["n, n"]
    yield "lu", linalg.lu, [tall]
    yield "lu-wide", linalg.lu, ["2, b, n, m"]
    yield "qr", linalg.qr, ["b, 4, 3"]
    yield "qr-wide", partial(linalg.qr, full_matrices=False), ["3, 4"]
    yield "eigh-lower", partial(eigh, lower=True), ["b, 3, 3"]
    yield "eigh-upper", partial(eigh, lower=False), ["n, n"]
    yield "svd-full", partial(svd, full=True), ["b, 4, 3"]
    yield "svd-thin", partial(svd, full=False), ["3, 4"]
    yield "svd-values", partial(linalg.svd, compute_uv=False), ["b, 3, 4"]
    yield "eig-left", partial(eig, left=True, right=False), [square]
    yield "eig-right", partial(eig, left=False, right=True), ["n, n"]
    yield "eig-both", partial(eig, left=True, right=True), ["2, b, n, n"]
    yield "schur", schur, [square]
    yield "schur-form", schur_form, ["n, n"]
    yield "hessenberg", linalg.hessenberg, ["b, 4, 4"]
    yield "hessenberg-one", linalg.hessenberg, ["4, 4"]
    yield "tridiagonal-lower", partial(linalg.tridiagonal, lower=True), ["b, 4, 4"]
    yield "tridiagonal-upper", partial(linalg.tridiagonal, lower=False), ["4, 4"]
    for left, lower, how, unit in ["LLNN", "RUTN", "LUCU", "RLCN", "RLNU"]:
        options = {
            "left_side": left == "L",
            "lower": lower == "L",
            "transpose_a": how != "N",
            "conjugate_a": how == "C",
            "unit_diagonal": unit == "U",
        }
        shapes = ["n, n", "n, m" if left == "L" else "m, n"]
        yield f"solve-{left}{lower}{how}{unit}", partial(solve, **options), shapes
    yield "solve-batch", partial(solve, left_side=True), [square, wide]
    yield "fft", jnp.fft.fft, ["b, 5"]
    yield "ifft2", jnp.fft.ifft2, ["b, 3, 4"]
    yield "rfft", lambda x: jnp.fft.rfft(x.real), ["6"]
    yield "rfft3", lambda x: jnp.fft.rfftn(x.real, axes=(1, 2, 3)), ["b, 2, 3, 5"]
    yield "irfft", partial(jnp.fft.irfft, n=5), ["b, 3"]
    yield "irfft2", jnp.fft.irfft2, ["b, 3, 3"]
    yield "fft-any-length", jnp.fft.fft, ["b, m"]
    yield "ifft-any-length", jnp.fft.ifft2, [tall]
    yield "rfft-any-length", lambda x: jnp.fft.rfft2(x.real), [wide]
    yield "irfft-any-length", jnp.fft.irfft2, [tall]


def argument(shape, dtype, seed):
    sizes = [int({"b": 2, "m": 4, "n": 3}.get(x, x)) for x in shape.split(", ")]
    real, imag = np.random.default_rng(seed).normal(size=(2, *sizes)).round(2)
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def without_locations(module):
    with mlir.make_ir_context():
        return ir.Module.parse(str(module)).operation.get_asm(enable_debug_info=False)


def exported(function, shapes, dtype):
    """The module for symbolic shapes. Each release has another way to it."""
    if RELEASE >= (0, 4, 30):
        from jax import export

        scope = export.SymbolicScope()
        specs = [jax.ShapeDtypeStruct(export.symbolic_shape(x, scope=scope), dtype) for x in shapes]
        return export.export(jax.jit(function))(*specs).mlir_module()
    if RELEASE >= (0, 4, 23):
        from jax.experimental.export import export

        specs = [jax.ShapeDtypeStruct(export.symbolic_shape(x), dtype) for x in shapes]
        return export.export(function)(*specs).mlir_module()
    package = types.ModuleType("jax.experimental.jax2tf")  # its own `__init__` needs TensorFlow
    package.__path__ = [str(Path(jax.__file__).parent / "experimental" / "jax2tf")]
    sys.modules.setdefault(package.__name__, package)
    from jax.experimental.jax2tf import jax_export

    specs = [jax_export.poly_spec([None] * len(x.split(",")), dtype, x) for x in shapes]
    return jax_export.export(function)(*specs).mlir_module


def packed(array):
    array = np.asarray(array)
    return [array.dtype.name, array.shape, base64.b64encode(array.tobytes()).decode()]


def samples(everything):
    for turn, (name, function, shapes) in enumerate(programs()):
        for index, symbolic in product(range(4), [False, True]):
            if not everything and index != (turn + symbolic + RELEASE[2]) % 4:
                continue
            if symbolic and not any(set(shape) & set("bmn") for shape in shapes):
                continue
            dtype = DTYPES[index]
            args = [argument(shape, dtype, seed) for seed, shape in enumerate(shapes)]
            label = f"{name}-{dtype}{'-symbolic' if symbolic else ''}"
            try:
                lowered = jax.jit(function).lower(*args).compiler_ir("stablehlo")
                text = without_locations(exported(function, shapes, dtype) if symbolic else lowered)
            except Exception as error:
                print(f"{label}: this release cannot export it: {str(error)[:70]!r}")
                continue
            if "custom_call @" in text.replace("@shape_assertion", ""):
                results = jax.tree_util.tree_leaves(jax.jit(function)(*args))
                arrays = {"inputs": list(map(packed, args)), "results": list(map(packed, results))}
                yield label, {"module": text, **arrays}


def ducc_descriptor(source, result, count, kind):
    """As releases before 0.4.13 wrote it, with a scale that shows whether it is heeded."""
    builder, signal = flatbuffers.Builder(), result if kind == "irfftn" else source
    strides = [np.uint64(x.strides) // x.itemsize for x in (source, result)]
    axes = np.arange(source.ndim - count, source.ndim, dtype=np.uint32)
    vectors = [builder.CreateNumpyVector(x) for x in (np.uint64(signal.shape), *strides, axes)]
    builder.StartObject(8)
    builder.PrependInt8Slot(0, int(source.real.dtype == np.float64), 0)
    builder.PrependInt8Slot(1, {"irfftn": 1, "rfftn": 2}.get(kind, 0), 0)
    for slot, vector in enumerate(vectors, 2):
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
    builder.PrependBoolSlot(6, kind[0] != "i", False)
    builder.PrependFloat64Slot(7, 0.25, 0)
    builder.Finish(builder.EndObject())
    return list(builder.Output())


def ducc_samples():
    """jaxlib 0.4.13 still runs `ducc_fft`, but no longer writes it."""
    client = jax.devices()[0].client
    for kind, dtype, count in [
        ("fftn", "complex64", 1),
        ("ifftn", "complex128", 2),
        ("rfftn", "float64", 3),
        ("irfftn", "complex64", 2),
    ]:
        source = argument("2, 3, 5", dtype, 0)
        like = np.array(getattr(jnp.fft, kind)(source, axes=range(-count, 0)))
        descriptor = ducc_descriptor(source, like, count, kind)
        with mlir.make_ir_context(), ir.Location.unknown():
            x, y, d = (
                str(mlir.aval_to_ir_type(jax.core.ShapedArray(a.shape, a.dtype)))
                for a in (source, like, np.uint8(descriptor))
            )
        text = f"""func.func @main(%x: {x}) -> {y} {{
          %d = stablehlo.constant dense<{descriptor}> : {d}
          %y = stablehlo.custom_call @ducc_fft(%d, %x) {{api_version = 2 : i32}} : ({d}, {x}) -> {y}
          return %y : {y}
        }}"""
        [result] = client.compile(text).execute([jax.device_put(source)])
        sample = {"module": text, "inputs": [packed(source)], "results": [packed(result)]}
        yield f"ducc-{kind}-{dtype}", sample


def main(folder, *flags):
    jax.config.update("jax_enable_x64", True)
    saved = dict(samples("--all" in flags))
    if RELEASE == (0, 4, 13):
        saved.update(ducc_samples())
        for label in filter(lambda x: x.startswith(("qr-wide", "ducc-fftn")), saved):
            data = xla_client._xla.mlir.serialize_portable_artifact(saved[label]["module"], "0.9.0")
            saved[label]["artifact"] = base64.b64encode(data).decode()
    path = Path(folder, f"jax_{jax.__version__.replace('.', '_')}.json.xz")
    path.write_bytes(lzma.compress(json.dumps(saved, indent=1).encode()))
    print(f"{path.name}: {len(saved)} samples")


if __name__ == "__main__":
    main(*sys.argv[1:])
