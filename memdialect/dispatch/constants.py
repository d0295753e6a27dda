"""Allocates and fills the shared constants, once it is known how large each must be."""

from xdsl.dialects import memref
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.diagnostics import PlanError
from memdialect.dispatch import memory
from memdialect.dispatch.attempt import FunctionDispatch, check_code
from memdialect.dispatch.decline import Decline
from memdialect.dispatch.memory import ConstantRequest
from memdialect.dispatch.pending import PendingBlock, PendingInsertions, Rank, Site
from memdialect.dispatch.selection import reporting_crashes
from memdialect.ir.cfg import exits
from memdialect.ir.linalg import loop_structure
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import ancestor_in, block_of, is_terminator, op_name
from memdialect.ir.values import owning_op


def create_constant(state: FunctionDispatch, constant: ConstantRequest) -> None:
    """Allocate and fill a constant just before its first user, outside every loop and branch."""
    analyses, pending, first = state.analyses, state.pending, constant.users[0]
    block, top = constant.region.blocks[0], ancestor_in(constant.region, first)
    following = top if top is not None and top.parent is block else block.last_op
    code = pending.add(PendingBlock(Site(block, following, Rank.CONSTANT), first))
    builder = code.builder
    value = memory.allocate(analyses, builder, constant.name, constant.type, constant.alignment)
    constant.value = value
    try:
        with reporting_crashes(first, f"the initialiser of the constant '{constant.name}'"):
            constant.initialize(builder, value)
            check_code(pending, code)
    except Decline as refusal:
        message = f"the initialiser of the constant '{constant.name}' cannot decline: {refusal}"
        raise PlanError(first, message) from refusal
    kernel = analyses.program.execution.sharing_kernel(first, constant.type.memory_space)
    if kernel is not None and op_name(kernel.op) != "scf.forall":
        builder.barrier()
    if analyses.is_imported:
        return
    for end in exits(constant.region):
        site = Site(block_of(end), end if is_terminator(end, if_unknown=True) else None, Rank.BODY)
        pending.add(PendingBlock(site, first)).builder.insert(memref.DeallocOp.get(value))


def replace_placeholder(pending: PendingInsertions, placeholder: SSAValue, whole: SSAValue) -> None:
    """Replace the placeholder of a constant by a view of the buffer that was allocated."""
    op, views = owning_op(placeholder), pending.block_defining(placeholder)
    assert views is not None
    views.builder.insertion_point = InsertPoint.before(op)
    view = memory.leading_view(views.builder, whole, memref_type(placeholder).get_shape())
    # A structured op takes any layout. Other users have counted on the type that they were given.
    placeholder.replace_uses_with_if(view, lambda use: loop_structure(use.operation) is not None)
    if placeholder.first_use is not None and view.type != placeholder.type:
        view = views.builder.insert(memref.CastOp.get(view, memref_type(placeholder))).dest
    Rewriter.replace_op(op, [], [view])
