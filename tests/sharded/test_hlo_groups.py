"""Replica groups that name the axes of a mesh, as XLA's dumps spell them."""

import numpy as np
import pytest
from jaxlib import _hlo

import hlo_frontend as hf

X = np.float32([[0], [1], [2], [3]])


def module(groups):
    return f"""HloModule m, num_partitions=4
    ENTRY e {{
      x = f32[1] parameter(0)
      g = f32[2] all-gather(x), channel_id=1, dimensions={{0}}, use_global_device_ids=true,
        replica_groups={groups}
      t = (f32[1], f32[1]) all-to-all(x, x), channel_id=2, replica_groups={groups}
      first = f32[1] get-tuple-element(t), index=0
      ROOT r = (f32[2], f32[1]) tuple(g, first)
    }}"""


@pytest.mark.parametrize("is_proto", [False, True])
@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("mesh['x'=2,'y'=2] {'y'}", [[0, 1], [0, 1], [2, 3], [2, 3]]),
        ("mesh['x'=2,'y'=2], device_ids=([2,2]T(1,0)) {'y'}", [[0, 2], [1, 3], [0, 2], [1, 3]]),
        ("mesh['x'=2,'y'=2], device_ids=(3,1,0,2) {'x'}", [[3, 0], [1, 2], [1, 2], [3, 0]]),
        ("mesh['x'=4] {'x':(1)2}", [[0, 2], [1, 3], [0, 2], [1, 3]]),
    ],
)
def test_the_order_of_devices_is_kept(groups, expected, is_proto, tmp_path):
    text = module(groups)
    proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    (path := tmp_path / "dump").write_bytes(proto if is_proto else text.encode())
    gathered, first = hf.lower(path).compile("numpy")(X)
    assert gathered.tolist() == expected
    assert first.tolist() == [row[:1] for row in expected]


def test_an_unknown_axis_is_named(tmp_path):
    (path := tmp_path / "dump").write_text(module("mesh['x'=2,'y'=2] {'z'}"))
    with pytest.raises(hf.Error, match='line 5 that names the axis "z"'):
        hf.load(path)
