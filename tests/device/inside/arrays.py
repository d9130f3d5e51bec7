"""Arrays go to the device and come back, are shared and donated, and are freed."""

import gc
import gzip
import weakref

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from hlo_frontend.device import pjrt
from hlo_frontend.device.handles import HELD

X = np.arange(6, dtype=np.float32).reshape(2, 3)

increment = jax.jit(lambda x: x + 1)
increment_in_place = jax.jit(lambda x: x + 1, donate_argnums=0)


@pytest.mark.parametrize("name", [x for x in pjrt.ELEMENT_TYPES if hasattr(jnp, x)])
def test_each_dtype_goes_there_and_back(name):
    given = np.array([1, 2, -1, 1]).astype(getattr(ml_dtypes, name, name))
    with jax.enable_x64():
        try:
            jax.device_put(given, jax.devices("xla")[0])
        except jax.errors.JaxRuntimeError:
            pytest.skip("this jaxlib has no such arrays")
        result = np.asarray(jax.device_put(given))
    assert (result.dtype, result.tobytes()) == (given.dtype, given.tobytes())


def test_narrow_and_complex_dtypes_go_through_a_program():
    names = "bool", "int4", "uint4", "int2", "uint16", "float4_e2m1fn", "bfloat16", "complex64"
    given = [np.array([1, 0, -1]).astype(getattr(ml_dtypes, name, name)) for name in names]
    results = jax.jit(lambda xs: [(x[::-1], x.astype(np.complex64)) for x in xs])(given)
    for x, (flipped, widened) in zip(given, results, strict=True):
        np.testing.assert_array_equal(np.asarray(flipped), x[::-1], strict=True)
        np.testing.assert_array_equal(widened, x.astype(np.float32 if x.itemsize < 8 else x.dtype))


@pytest.mark.parametrize(
    "given", [X.T, X[::-1, ::2], X[:0], X[0, 1], np.broadcast_to(X[0], (4, 3))]
)
def test_any_strides_are_read(given):
    np.testing.assert_array_equal(jax.device_put(given), given, strict=True)


def test_arrays_move_between_backends_and_memories():
    x = jax.device_put(jax.device_put(X, jax.devices("xla")[0]), jax.devices()[0])
    on_host = jax.device_put(x, x.sharding.with_memory_kind("pinned_host"))
    assert on_host.sharding.memory_kind == "pinned_host"
    np.testing.assert_array_equal(jax.device_put(on_host, jax.devices("xla")[0]), X)


def test_dlpack_shares_memory_both_ways():
    x = increment(X)
    assert np.from_dlpack(x).ctypes.data == x.unsafe_buffer_pointer()
    given = X.copy()
    y, is_alive = jnp.from_dlpack(given), weakref.ref(given)
    assert (y.device, y.unsafe_buffer_pointer()) == (x.device, given.ctypes.data)
    np.testing.assert_array_equal(increment_in_place(y), X + 1)
    np.testing.assert_array_equal(given, X)
    del given, y
    increment(X)
    gc.collect()
    assert is_alive() is None


def test_a_donated_array_is_overwritten_and_deleted():
    x = increment(X)
    address, y = x.unsafe_buffer_pointer(), increment_in_place(x)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(y, X + 2)
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        increment(x)


@pytest.mark.parametrize("share", [np.asarray, np.from_dlpack])
@pytest.mark.parametrize("end", [increment_in_place, lambda x: x.delete()])
def test_a_view_outlives_its_array(share, end):
    x = increment(X)
    view = share(x)
    end(x)
    del x
    others = [increment(X * 0) for _ in range(20)]
    np.testing.assert_array_equal(view, X + 1)
    assert view.ctypes.data not in [x.unsafe_buffer_pointer() for x in others]


def test_dropped_arrays_and_programs_are_freed():
    def count_after(turns):
        for _ in range(turns):
            np.asarray(increment_in_place(increment(X)))
            jax.jit(lambda x: -x)(X).delete()
        jax.clear_caches()
        gc.collect()
        jax.device_put(X)
        return len(HELD)

    assert count_after(1) == count_after(3)


def test_a_memory_profile_sees_the_arrays():
    x = increment(X)
    assert str(x.device).encode() in gzip.decompress(jax.profiler.device_memory_profile())
