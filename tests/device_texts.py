"""Pieces of modules for several devices."""

import numpy as np
from support import one_op, tensor

CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>"
GLOBAL_IDS = f"{CHANNEL}, use_global_device_ids"


def numbers(*shape, dtype="f"):
    """No two are equal, so a tile in the wrong place shows."""
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def table(rows, key="replica_groups"):
    return f"{key} = dense<{rows or ''}> : tensor<{len(rows)}x{len(rows[0]) if rows else 0}xi64>"


def combining(op="add", element="f32"):
    return f"""{{ ^bb0(%p: tensor<{element}>, %q: tensor<{element}>):
      %s = stablehlo.{op} %p, %q : tensor<{element}>
      stablehlo.return %s : tensor<{element}> }}"""


def in_module(text, replicas=1, partitions=1):
    counts = f"mhlo.num_replicas = {replicas} : i32, mhlo.num_partitions = {partitions} : i32"
    return f"module attributes {{{counts}}} {{\n{text}\n}}"


def collective(name, args, attributes, region="", like=None):
    """One op. `args` and `like`, its results, have the leading axis of devices."""
    results = [tensor(x[0]) for x in (args if like is None else like)]
    name = name if "." in name else f"stablehlo.{name}"
    return one_op(name, [x[0] for x in args], results, attributes, region)


def all_reduce(value, groups, type="tensor<2xf32>"):
    attributes = f"{table(groups)}, {GLOBAL_IDS}"
    return f'"stablehlo.all_reduce"({value}) ({combining()}) {{{attributes}}} : ({type}) -> {type}'
