"""Run-time checks of the bounds that the user has declared."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, SSAValue

from memdialect.dialect.attributes import MAX_SHAPE
from memdialect.ir.attributes import integers
from memdialect.ir.memref import memref_type
from memdialect.transforms.common.builder import StorageBuilder

EXCEEDED = "a size exceeds the bound of"


def check_at_most(builder: StorageBuilder, value: SSAValue, bound: int, declared_by: str) -> None:
    from xdsl.dialects import cf

    # Unsigned, so that a negative value fails too.
    holds = builder.compare("ule", value, bound)
    builder.insert(cf.AssertOp(holds, f"{EXCEEDED} {bound} that {declared_by} declares"))


def check_shape(
    builder: StorageBuilder,
    bounds: Attribute | None,
    buffer: SSAValue,
    sizes: Sequence[SSAValue] | None = None,
) -> None:
    """`sizes` are the dynamic extents of `buffer`, if it is not yet defined at this point."""
    given = iter(sizes or ())
    for dimension, bound in enumerate(integers(bounds)):
        if memref_type(buffer).get_shape()[dimension] == DYNAMIC_INDEX:
            size = next(given, None) or builder.result(
                memref.DimOp(buffer, builder.value(dimension))
            )
            check_at_most(builder, size, bound, MAX_SHAPE)
