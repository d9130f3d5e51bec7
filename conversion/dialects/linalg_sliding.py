"""The named linalg ops that slide a window over an image: convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from conversion.dialects import arith
from conversion.dialects.linalg import PARALLEL, REDUCTION
from conversion.dialects.linalg_named import (
    ADD,
    MAXIMUM,
    MINIMUM,
    Contraction,
    Named,
    Variants,
    arithmetic,
)
from conversion.ir import AffineMap, Attribute, DenseElements, Region, Value, attribute
from conversion.ir.affine import dim
from conversion.ir.attribute_kinds import IntegerList
from typeconv import I64
from typeconv.caching import recent

SPATIAL = "dhw"


class _DenseList(IntegerList):
    def encode(self, value: tuple[int, ...]) -> Attribute:
        return DenseElements.of(value, I64, [len(value)])


class Sliding(Named):
    """Combines a window of its first input into each output element.

    `axes` has a letter for each axis of the image, the window and the output, and `order` one for
    each loop. The image's `h` is the output's times the stride, plus the window's `H` times the
    dilation. `n` counts images, `g` groups, `c` a group's input channels and `f` its output's.
    """

    strides = attribute(_DenseList(I64), default=())
    dilations = attribute(_DenseList(I64), default=())
    axes: ClassVar[Sequence[str]]
    order: ClassVar[str]
    input_count = 2

    @property
    def iterators(self) -> tuple[str, ...]:
        return tuple(PARALLEL if letter in self.axes[2] else REDUCTION for letter in self.order)

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        count = len(self.spatial())
        strides, dilations = (x or (1,) * count for x in (self.strides, self.dilations))
        if not len(strides) == len(dilations) == count:
            raise self.error(f"needs {count} strides and as many dilations")
        return self._maps_for(strides, dilations)

    @classmethod
    def spatial(cls) -> str:
        return "".join(letter for letter in cls.order if letter in SPATIAL)

    @classmethod
    @recent
    def _maps_for(cls, strides: Sequence[int], dilations: Sequence[int]) -> tuple[AffineMap, ...]:
        loops = {letter: dim(position) for position, letter in enumerate(cls.order)}
        slid = {
            letter: loops[letter] * stride + loops[letter.upper()] * dilation
            for letter, stride, dilation in zip(cls.spatial(), strides, dilations, strict=True)
        }
        return tuple(
            AffineMap.of(len(loops), [places[letter] for letter in letters])
            for letters, places in zip(cls.axes, (loops | slid, loops, loops), strict=True)
        )

    @classmethod
    def attributes_for(cls, maps: Sequence[AffineMap]) -> dict[str, Any]:
        windows = [place for place in maps[0].results if len(place.terms) == 2]
        attributes = {
            key: tuple(sum(x.coefficient(loop) for loop in affine_map.used_dims) for x in windows)
            for key, affine_map in (("strides", maps[2]), ("dilations", maps[1]))
        }
        return attributes if "n" in cls.order else {}  # the plain convolutions have no steps


class Convolution(Sliding):
    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        return Contraction.compute(body, inputs, output)


class Pooling(Sliding):
    """A pooling op. Its second input gives only the window's shape."""

    variants: ClassVar[Variants]

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        return arithmetic(body, cls.variants, output, inputs[0])


def _declare(base: type[Sliding], name: str, letters: str, **fields: object) -> type[Sliding]:
    *axes, order = letters.split()
    title = name.title().replace("_", "")
    return type(title, (base,), {"axes": axes, "order": order, **fields}, name=f"linalg.{name}")


CONVOLUTIONS = [
    _declare(Convolution, name, letters)
    for name, letters in {
        "conv_1d": "w W w wW",
        "conv_2d": "hw HW hw hwHW",
        "conv_3d": "dhw DHW dhw dhwDHW",
        "conv_1d_nwc_wcf": "nwc Wcf nwf nwfWc",
        "conv_1d_ncw_fcw": "ncw fcW nfw nfwcW",
        "conv_2d_nhwc_hwcf": "nhwc HWcf nhwf nhwfHWc",
        "conv_2d_nhwc_fhwc": "nhwc fHWc nhwf nhwfHWc",
        "conv_2d_nchw_fchw": "nchw fcHW nfhw nfhwcHW",
        "conv_3d_ndhwc_dhwcf": "ndhwc DHWcf ndhwf ndhwfDHWc",
        "conv_3d_ncdhw_fcdhw": "ncdhw fcDHW nfdhw nfdhwcDHW",
        "depthwise_conv_1d_nwc_wc": "nwg Wg nwg nwgW",
        "depthwise_conv_1d_ncw_cw": "ngw gW ngw nwgW",
        "depthwise_conv_1d_nwc_wcm": "nwg Wgf nwgf nwgfW",
        "depthwise_conv_2d_nhwc_hwc": "nhwg HWg nhwg nhwgHW",
        "depthwise_conv_2d_nchw_chw": "nghw gHW nghw nhwgHW",
        "depthwise_conv_2d_nhwc_hwcm": "nhwg HWgf nhwgf nhwgfHW",
        "depthwise_conv_3d_ndhwc_dhwc": "ndhwg DHWg ndhwg ndhwDHWg",
        "depthwise_conv_3d_ncdhw_cdhw": "ngdhw gDHW ngdhw ndhwDHWg",
        "depthwise_conv_3d_ndhwc_dhwcm": "ndhwg DHWgf ndhwgf ndhwfDHWg",
        "conv_2d_ngchw_gfchw": "ngchw gfcHW ngfhw ngfhwcHW",
        "conv_2d_ngchw_fgchw": "ngchw fgcHW ngfhw ngfhwcHW",
        "conv_2d_nhwgc_gfhwc": "nhwgc gfHWc nhwgf nhwgfHWc",
    }.items()
]

_COMBINERS: dict[str, Variants] = {
    "sum": ADD,
    "max": MAXIMUM,
    "min": MINIMUM,
    "max_unsigned": (arith.MaxUI, arith.MaxUI, arith.MaximumF, None),
    "min_unsigned": (arith.MinUI, arith.MinUI, arith.MinimumF, None),
}

POOLS = {
    (layout, combiner): _declare(
        Pooling,
        f"pooling_{layout}_{combiner}",
        f"{layout} {window} {layout} {layout}{window}",
        variants=_COMBINERS[combiner],
        reads_unsigned=combiner.endswith("unsigned"),
    )
    for layout, window, combiner_count in (
        ("nwc", "W", 5),
        ("nhwc", "HW", 5),
        ("ndhwc", "DHW", 3),
        ("ncw", "W", 2),
        ("nchw", "HW", 2),
    )
    for combiner in list(_COMBINERS)[:combiner_count]
}
"""The pooling ops, by the layout of the image and the name of the combiner."""
