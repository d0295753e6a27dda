"""How a memref spreads over a memory that has partitions."""

import math
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
)
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr

from memdialect.analysis.sizes.ranges import ANYTHING, Range, affine_range
from memdialect.ir.affine import fold_affine
from memdialect.ir.attributes import attribute_name
from memdialect.targets import Pool, Target


class Spread(NamedTuple):
    """How many partitions a memref spans, and how much of each it takes."""

    partitions: int
    elements: int
    """In each partition."""


def spread(type_: MemRefType, target: Target) -> Spread | None:
    """
    The spread of a memref of static shape and known layout. Dimension 0 goes across the partitions,
    after the layout's map if there is one.
    """
    shape, layout = type_.get_shape(), type_.layout
    if DYNAMIC_INDEX in shape:
        return None
    if 0 in shape:
        return Spread(0, 0)
    name = attribute_name(layout)
    if (rule := target.partition_extents.get(name)) is not None:
        partitions = rule(type_)
        total = target.layouts[name](type_) if name in target.layouts else math.prod(shape)
        return None if total is None else Spread(partitions, -(-total // partitions))
    if isinstance(layout, StridedLayoutAttr):
        numbers = [layout.get_offset(), *layout.get_strides()[1:]]
        known = [number for number in numbers if number is not None and number >= 0]
        if len(known) < len(numbers):
            return None
        last = known[0] + sum((n - 1) * s for n, s in zip(shape[1:], known[1:], strict=True))
        return Spread(shape[0] if shape else 1, last + 1)
    if isinstance(layout, AffineMapAttr):
        leaf = partial(_leaf_range, shape)
        ranges = [fold_affine(result, leaf, affine_range) for result in layout.data.results]
        if any(low < 0 or high == math.inf for low, high in ranges):
            return None
        shape = tuple(int(high) + 1 for _, high in ranges)
    elif not isinstance(layout, NoneAttr):
        return None
    return Spread(shape[0] if shape else 1, math.prod(shape[1:]))


def start_partitions(pool: Pool, count: int) -> range:
    """Where in `pool` a buffer that spans `count` partitions may start."""
    if pool.partitions is None or pool.partition_alignment is None:
        return range(1)
    groups = -(-max(count, 1) // pool.partition_alignment)
    step = pool.partition_alignment << (groups - 1).bit_length()
    return range(0, pool.partitions - max(count, 1) + 1, step)


def _leaf_range(shape: tuple[int, ...], leaf: AffineExpr) -> Range:
    if isinstance(leaf, AffineDimExpr):
        return Range(0, shape[leaf.position] - 1)
    return Range(leaf.value, leaf.value) if isinstance(leaf, AffineConstantExpr) else ANYTHING
