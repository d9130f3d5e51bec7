"""Random `shard_map` programs, compared with JAX on eight virtual devices. Run it as a script.

HLO_FRONTEND_PROGRAMS sets how many programs run, and HLO_FRONTEND_SEED the number of the first.
A number alone decides a program, so one that fails can be run again by itself.
"""

import os
import sys
import traceback
from functools import reduce
from math import prod
from random import Random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, PartitionSpec

import hlo_frontend as hf

MESHES = (2,), (3,), (4,), (8,), (2, 2), (2, 3), (2, 4), (4, 2), (1, 4), (2, 2, 2), (2, 1, 3)


class Scope(NamedTuple):
    """Where a step stands. Each step is a function of a matrix that keeps its shape."""

    mesh: Mesh
    shape: tuple[int, int]
    manual: tuple[str, ...] = ()
    in_step: tuple[str, ...] = ()  # the manual axes along which devices have taken the same way
    depth: int = 0
    checks_vma: bool = False
    is_differentiated: bool = False

    @property
    def free(self):
        return tuple(axis for axis in self.mesh.axis_names if axis not in self.manual)

    def size(self, axes):
        return prod(self.mesh.shape[axis] for axis in axes)


def some(rng, axes):
    return tuple(rng.sample(axes, rng.randint(1, len(axes))))


def varying(x, scope):
    """A loop's state and a branch's result must vary along the same axes each time."""
    return x + 0 * lax.axis_index(scope.manual) if scope.checks_vma and scope.manual else x


def arithmetic(rng, scope):
    scale = rng.uniform(0.5, 1.5)
    return rng.choice(
        [
            lambda x: jnp.sin(x * scale),
            lambda x: x * scale + jnp.cos(x[::-1]),
            lambda x: x - x.mean(1, keepdims=True) * scale,
            lambda x: jnp.tanh(x @ x.T / x.shape[1]) @ x / x.shape[0] + x,
        ]
    )


def index(rng, scope):
    axes = some(rng, scope.manual)
    return lambda x: x + lax.axis_index(axes) / 8


def reduction(rng, scope):
    axes = some(rng, scope.in_step)
    kind = rng.choice([lax.psum, lax.pmean] + [lax.pmax, lax.pmin] * (not scope.is_differentiated))
    return lambda x: x / 2 + jnp.sin(kind(x, axes))


def gather(rng, scope):
    axes, axis, tiled = some(rng, scope.in_step), rng.randrange(2), rng.random() < 0.5

    def step(x):
        whole = lax.all_gather(x, axes, axis=axis, tiled=tiled)
        whole = jnp.sin(jnp.flip(whole, axis) + lax.axis_index(axes))
        return lax.psum_scatter(whole, axes, scatter_dimension=axis, tiled=tiled) / scope.size(axes)

    return step


def all_to_all(rng, scope):
    axes, split, concat = some(rng, scope.in_step), rng.randrange(2), rng.randrange(2)
    count = scope.size(axes)

    def step(x):
        parts = jnp.concatenate([x * (1 + i / 4) for i in range(count)], split)
        received = lax.all_to_all(parts, axes, split, concat, tiled=True)
        return sum(y / (i + 2) for i, y in enumerate(jnp.split(received, count, concat)))

    return step


def permute(rng, scope):
    axes = tuple(sorted(some(rng, scope.in_step)))  # JAX wants them in the order of the mesh
    ids = range(scope.size(axes))
    count = rng.randint(1, len(ids))
    pairs = list(zip(rng.sample(ids, count), rng.sample(ids, count), strict=True))
    return lambda x: x / 2 + lax.ppermute(x, axes, pairs)


def parting(rng, scope):
    """A number that may differ between devices, and the scope of code that depends on it."""
    inner = scope._replace(depth=scope.depth + 1)
    if scope.free or rng.random() < 0.4:
        number = rng.randrange(4)
        return lambda x: number + jnp.isnan(x[0, 0]), inner
    axes = some(rng, scope.manual)
    in_step = tuple(axis for axis in scope.in_step if axis not in axes)
    return lambda x: lax.axis_index(axes) + jnp.isnan(x[0, 0]), inner._replace(in_step=in_step)


def branch(rng, scope):
    number, inner = parting(rng, scope)
    branches = [steps(rng, inner) for _ in range(rng.randint(2, 3))]
    if not scope.manual:  # XLA refuses branches whose results are sharded differently
        whole = jax.NamedSharding(scope.mesh, PartitionSpec())
        branches = [lambda x, f=f: lax.with_sharding_constraint(f(x), whole) for f in branches]
    return lambda x: lax.switch(number(x) % len(branches), branches, x)


def scan(rng, scope):
    body, length = steps(rng, scope._replace(depth=scope.depth + 1)), rng.randint(1, 3)

    def step(x):
        start = varying(jnp.zeros(scope.shape), scope), x
        (total, x), _ = lax.scan(lambda s, _: ((s[0] + s[1], body(s[1])), ()), start, length=length)
        return x + total / length

    return step


def loop(rng, scope):
    number, inner = parting(rng, scope)
    body = steps(rng, inner)
    return lambda x: lax.fori_loop(0, number(x) % 3, lambda _, y: body(y), x)


def spec(rng, axes, sizes, scope):
    """Splits each dimension by some of the axes that divide it."""
    dimensions, sizes = ([], []), list(sizes)
    for axis in rng.sample(axes, len(axes)):
        dimension = rng.randrange(2)
        if rng.random() < 0.85 and sizes[dimension] % scope.size([axis]) == 0:
            dimensions[dimension].append(axis)
            sizes[dimension] //= scope.size([axis])
    return [tuple(axes) for axes in dimensions], tuple(sizes)


def shard_map(rng, scope):
    axes = scope.free if rng.random() < 0.7 else some(rng, scope.free)
    dimensions, shape = spec(rng, axes, scope.shape, scope)
    manual = *scope.manual, *axes
    inner = scope._replace(shape=shape, manual=manual, in_step=manual)
    body = steps(rng, inner)
    unused = tuple(axis for axis in axes if all(axis not in x for x in dimensions))

    def local(x):
        result = body(varying(x, inner))
        return lax.pmean(result, unused) if unused else result

    return jax.shard_map(
        local,
        **({} if scope.manual else {"mesh": scope.mesh}),
        in_specs=PartitionSpec(*(x or None for x in dimensions)),
        out_specs=PartitionSpec(*(tuple(rng.sample(x, len(x))) or None for x in dimensions)),
        axis_names=set(axes),
        check_vma=scope.checks_vma,
    )


def kinds_of_step(scope):
    kinds = [arithmetic] + [shard_map] * 4 * bool(scope.free)
    kinds += [index] * bool(scope.manual) + [reduction] * bool(scope.in_step)
    # XLA aborts on most collectives, and on loops, in a mesh that is partly manual.
    if scope.in_step and not scope.free:
        kinds += [gather, all_to_all]
        kinds += [permute] * (scope.in_step == scope.manual)  # there every device waits for all
    if scope.depth < 2 and not (scope.manual and scope.free):
        kinds += [branch, scan] + [loop] * (not scope.is_differentiated)
    return kinds


def steps(rng, scope):
    count = rng.randint(1, 2 if scope.depth or scope.free else 3)
    chosen = [rng.choice(kinds_of_step(scope))(rng, scope) for _ in range(count)]
    return lambda x: reduce(lambda y, step: varying(step(y), scope), chosen, x)


def program(seed):
    """A function and its argument."""
    rng = Random(seed)
    sizes = rng.choice(MESHES)
    devices = np.reshape(rng.sample(jax.devices(), prod(sizes)), sizes)
    mesh = Mesh(devices, tuple("xyz"[: len(sizes)]), axis_types=(AxisType.Auto,) * len(sizes))
    shape = prod(sizes), prod(sizes) * rng.randint(1, 2)
    scope = Scope(mesh, shape, checks_vma=rng.random() < 0.4, is_differentiated=rng.random() < 0.3)
    first = shard_map(rng, scope)
    second = steps(rng, scope._replace(depth=1)) if rng.random() < 0.3 else jnp.negative
    x, weights = np.random.default_rng(seed).standard_normal((2, *shape), np.float32)
    if scope.is_differentiated:
        return jax.grad(lambda x: jnp.vdot(second(first(x)), weights)), x
    return lambda x: second(first(x)), x


def with_result_of_jax(seed):
    """None for the few programs that JAX or XLA has a fault of its own on."""
    function, x = program(seed)
    traced = jax.jit(function).trace(x)
    try:
        lowered = traced.lower()
        return lowered, x, np.asarray(lowered.compile()(x))
    except (ValueError, jax.errors.JaxRuntimeError):
        return None


def compare(lowered, x, expected):
    found = hf.lower(lowered).compile("numpy")(x)
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * scale, strict=True)


def main():
    jax.config.update("jax_num_cpu_devices", 8)
    first = int(os.environ.get("HLO_FRONTEND_SEED", "0"))
    count = int(os.environ.get("HLO_FRONTEND_PROGRAMS", "4"))
    agreeing = failing = 0
    for seed in range(first, first + 2 * count):
        if agreeing + failing == count:
            break
        if (case := with_result_of_jax(seed)) is None:
            print(f"JAX cannot run program {seed}, so a later one takes its place", flush=True)
            continue
        try:
            compare(*case)
            agreeing += 1
        except Exception:
            failing += 1
            print(f"program {seed} fails:\n{traceback.format_exc(limit=-2)}", flush=True)
    print(f"{agreeing} of {count} programs agree with JAX")
    return agreeing < count


if __name__ == "__main__":
    sys.exit(main())
