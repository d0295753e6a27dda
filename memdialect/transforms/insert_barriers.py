"""mem-insert-barriers."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, UnregisteredOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException

from memdialect.analysis.dependence.barriers import Barriers
from memdialect.analysis.manager import Preserved
from memdialect.diagnostics import PlanError, emit_remark
from memdialect.ir.inherent import find_symbol
from memdialect.ir.ops import block_of, enclosing_ops
from memdialect.transforms.common.pass_manager import ManagedPass, PassManager
from memdialect.transforms.common.rewriting import derived_from


@dataclass(frozen=True, kw_only=True)
class InsertBarriersPass(ManagedPass):
    """
    Adds the barriers that reuse of shared memory needs.

    Where two buffers of a kernel overlap, a `gpu.barrier` must stand between every access to one
    and the next access to the other, also round a loop. This adds as few as it can, and only where
    all threads of the block pass. Run it after `mem-assign-addresses`. A target may name another
    op, its `barrier_op`; the scratchpads of such a cluster then get barriers too.
    """

    name = "mem-insert-barriers"

    def run(self, manager: PassManager) -> Preserved:
        kernels = manager.analyses.program.shared_accesses()
        places = [place for accesses in kernels for place in Barriers(accesses).missing()]
        for op in places:
            barrier = _barrier(manager.ctx, manager.analyses.target.barrier_op, op)
            Rewriter.insert_op(derived_from(op, barrier), InsertPoint.before(op))
            emit_remark(op, "added a barrier before this, since shared memory is reused")
        return Preserved.unless(places)


def _barrier(ctx: Context, name: str | None, place: Operation) -> Operation:
    if name is None:
        from xdsl.dialects.gpu import BarrierOp

        return BarrierOp()
    if name.startswith("@"):
        _declare(name[1:], place)
        return func.CallOp(name[1:], [], [])
    barrier = (ctx.get_optional_op(name) or UnregisteredOp.with_name(name)).create()
    try:
        barrier.verify()
    except VerifyException as error:
        message = f"the target's barrier_op '{name}' must need no operand, result or attribute"
        raise PlanError(place, message) from error
    return barrier


def _declare(name: str, place: Operation) -> None:
    """Declare a barrier function beside the function that holds `place`, if it is not there."""
    block = block_of([*enclosing_ops(place)][-1])
    if (found := find_symbol(block, name)) is None:
        Rewriter.insert_op(func.FuncOp.external(name, [], []), InsertPoint.at_start(block))
    elif found.get_attr_or_prop("function_type") != FunctionType.from_lists([], []):
        raise PlanError(found, f"@{name} is the target's barrier_op, so its type must be () -> ()")
