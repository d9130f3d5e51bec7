"""Kernels for matrix products, which include any contraction or convolution with linear maps."""

from conversion.codegen.kernels.products.form import product_of
from conversion.codegen.kernels.products.streams import MOST_ROWS, stream_for
from conversion.codegen.kernels.products.tiles import in_tiles
from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.strides import guess
from conversion.codegen.marks import BLOCK
from conversion.dialects.linalg import Structured
from conversion.ir import Value
from conversion.rewrite.rules import require

_LEAST_WORK = 1 << 12


@kernel_rules.rule(Structured, benefit=3)
def matrix_product(op: Structured, b: KernelBuilder) -> list[Value]:
    product = product_of(b, op, _LEAST_WORK)
    sizes = [guess(axis.size) for axis in (product.rows, product.columns, product.depth)]
    has_tiles = min(sizes) >= 2 and max(sizes[:2]) >= 4
    has_tiles = has_tiles and sizes[0] * sizes[1] * sizes[2] >= _LEAST_WORK

    thin = min(product, product.turned, key=lambda x: (guess(x.rows.size), -x.panel.byte_count))
    stream, rows = stream_for(b, thin), thin.rows.size

    if stream and isinstance(rows, int) and rows <= MOST_ROWS:
        stream.emit()
    elif stream and has_tiles and not isinstance(rows, int) and BLOCK not in op.attributes:
        b.if_else(rows <= MOST_ROWS, stream.emit, lambda: in_tiles(b, product))
    else:
        require(has_tiles, "it is too small or too thin for tiles")
        in_tiles(b, product)
    return []
