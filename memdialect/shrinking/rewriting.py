"""Applies a plan to its block."""

from collections import deque
from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.dialect import AllocOp, BufferOp
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.memref import memref_type
from memdialect.shrinking.block_search import BlockPlan
from memdialect.shrinking.buffers import tenant_of
from memdialect.shrinking.emission import LoopEmitter, new_tenant
from memdialect.shrinking.model import BlockBuffer
from memdialect.shrinking.search import FusionPlan
from memdialect.shrinking.steps import terminator_of


def apply_plan(block: Block, plan: BlockPlan) -> None:
    """Reorder the ops of `block`, emit the loops, and remove or merge the buffers that go."""
    unused = [tenant_of(buffer) for buffer in plan.folding.replaced]
    for step in plan.folding.dropped:
        Rewriter.erase_op(step.op)
    for smaller in plan.folding.replaced.values():
        if smaller is not None and smaller.shape is not None:
            tenant = new_tenant(smaller, smaller.shape)
            Rewriter.insert_op(tenant, InsertPoint.before(tenant_of(smaller)))
            smaller.value = tenant.buffer

    writer = _BlockWriter(block, (step.op for step in plan.folding.steps))
    writer.write(plan.fusion)
    writer.finish()
    loops = [stage.loop for stage in plan.fusion.loops()]
    unused += [tenant_of(buffer) for loop in loops for buffer in loop.windows]
    # A smaller tenant may have been folded away in its turn.
    used = {buffer for step in plan.folding.steps for buffer in step.buffers}
    unused += [tenant_of(b) for b in plan.folding.replaced.values() if b and b not in used]
    for tenant in unused:
        storage = tenant.storage
        _erase_with_views(tenant)
        if storage.first_use is None and isinstance(storage.owner, AllocOp):
            Rewriter.erase_op(storage.owner)
    _merge((pair for loop in loops for pair in loop.merged.items()), writer.position)


def reorder(block: Block, ops: Sequence[Operation]) -> None:
    """Put some ops of `block` in this order."""
    writer = _BlockWriter(block, ops)
    for op in ops:
        writer.place_others_before(op)
        writer.place(op)
    writer.finish()


class _BlockWriter:
    """Moves each op of a block to its end. Other ops stay ahead of each step that followed them."""

    def __init__(self, block: Block, steps: Iterable[Operation]) -> None:
        is_step = set(steps)
        self.position = {op: number for number, op in enumerate(block.ops)}
        self._others = deque(op for op in block.ops if op not in is_step)
        self._last = last = terminator_of(block)
        self._end = InsertPoint.at_end(block) if last is None else InsertPoint.before(last)

    def finish(self) -> None:
        for op in self._others:
            self.place(op)

    def write(self, plan: FusionPlan) -> None:
        for stage in plan.stages:
            if isinstance(stage, int):
                step = plan.schedule.steps[stage]
                self.place_others_before(step.op)
                if any(access.is_folded for access in step.accesses):
                    LoopEmitter(self._end).emit_step(step)
                else:
                    self.place(step.op)
                continue
            if stage.hoisted is not None:
                self.write(stage.hoisted)
            for step in plan.schedule.steps[stage.loop.start : stage.loop.end + 1]:
                self.place_others_before(step.op)
            LoopEmitter(self._end).emit_loop(stage)

    def place_others_before(self, step: Operation) -> None:
        while self._others and self.position[self._others[0]] < self.position[step]:
            self.place(self._others.popleft())

    def place(self, op: Operation) -> None:
        if op is not self._last:
            op.detach()
            Rewriter.insert_op(op, self._end)


def _erase_with_views(op: Operation) -> None:
    for use in list(op.results[0].uses):
        _erase_with_views(use.operation)
    Rewriter.erase_op(op)


def _merge(
    pairs: Iterable[tuple[BlockBuffer, BlockBuffer]], position: dict[Operation, int]
) -> None:
    """Make one buffer of each pair. The one that is defined first stays."""
    tenants: dict[BlockBuffer, BufferOp] = {}
    for source, result in pairs:
        kept, dropped = sorted(
            (tenants.get(buffer) or tenant_of(buffer) for buffer in (source, result)),
            key=position.__getitem__,
        )
        tenants[result] = kept
        shape = memref_type(dropped.buffer).get_shape()
        view = IndexBuilder(InsertPoint.before(dropped)).reinterpret(kept.buffer, shape)
        storage = dropped.storage.owner
        assert isinstance(storage, AllocOp)
        Rewriter.replace_op(dropped, [], [view])
        Rewriter.erase_op(storage)
