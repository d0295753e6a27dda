"""Run-time checks of the bounds that the user has declared."""

from collections.abc import Sequence

from xdsl.dialects import cf, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, UnregisteredOp
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.dialect.attributes import MAX_SHAPE
from memdialect.ir.attributes import integers
from memdialect.ir.gpu import is_device_region
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import enclosing_ops
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.rewriting import derived_from

_EXCEEDED = "a size exceeds the bound of"


def check_at_most(builder: StorageBuilder, value: SSAValue, bound: int, declared_by: str) -> None:
    # Unsigned, so that a negative value fails too.
    holds = builder.compare("ule", value, bound)
    builder.insert(cf.AssertOp(holds, f"{_EXCEEDED} {bound} that {declared_by} declares"))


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


class CheckToTrap(RewritePattern):
    """Makes the check of a bound in a kernel trap, since ROCDL cannot lower a `cf.assert`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: cf.AssertOp, rewriter: PatternRewriter, /) -> None:
        from xdsl.dialects import scf

        is_in_kernel = any(map(is_device_region, enclosing_ops(op)))
        if is_in_kernel and op.msg.data.startswith(_EXCEEDED):
            trap = UnregisteredOp.with_name("llvm.intr.trap").create()
            guard = scf.IfOp(op.arg, [], [scf.YieldOp()], [derived_from(op, trap), scf.YieldOp()])
            rewriter.replace(op, derived_from(op, guard))
