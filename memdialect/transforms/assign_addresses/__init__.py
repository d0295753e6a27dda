"""mem-assign-addresses."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.effects import BACKGROUND_TASK
from memdialect.analysis.frames.dynamic_sizes import opens_block, run_leaders
from memdialect.analysis.frames.frames import Frame, Frames, Nested
from memdialect.analysis.manager import Preserved
from memdialect.analysis.pools import pool_op
from memdialect.analysis.program import MOST_BYTES_ON_A_GUESS, Program
from memdialect.diagnostics import Note, PlanError, emit_remark
from memdialect.dialect import AllocOp
from memdialect.dialect.attributes import (
    ARENA,
    FRAME_OFFSETS,
    ON_STACK,
    PINNED,
    SPECULATIVE,
    set_frame_offsets,
)
from memdialect.ir.gpu import is_in_launch, starts_kernel
from memdialect.ir.interning import i64_attr, symbol_attr
from memdialect.ir.ops import nested_ops, op_name
from memdialect.packing import Placement
from memdialect.support.intervals import Lifetime
from memdialect.support.units import align_up
from memdialect.targets import Control
from memdialect.transforms.assign_addresses.heap_arenas import sink_own_blocks, split_arenas
from memdialect.transforms.assign_addresses.placement import FrameLayout, Placer
from memdialect.transforms.assign_addresses.stacking import stack_up
from memdialect.transforms.common.options import PlacingPass
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.common.rewriting import derived_from, rewrite_each
from memdialect.verification.heapless import check_needs_no_heap
from memdialect.verification.limits import check_limits
from memdialect.verification.memory_kinds import (
    check_can_be_placed,
    may_use_fixed_pool,
    pool_for_dynamic_size,
    unaddressed,
)


@dataclass(frozen=True, kw_only=True)
class AssignAddressesPass(PlacingPass):
    """
    Gives each storage a pool and an offset, in one plan over the call graph.

    Alignment is honoured, and an offset that is already there is a pin. What does not fit its
    first pool goes to the next; if the pools give their speeds, the fast one takes what saves the
    most cycles. Dynamic sizes get an order within an arena that is sized at run time. Typed storage
    and memory that is not flat have no offsets, and are left alone. An arena on the heap that would
    raise the input's peak is cut into blocks, each held only while it is needed.
    """

    name = "mem-assign-addresses"

    def run(self, manager: PassManager) -> Preserved:
        analyses = manager.analyses
        op = analyses.module
        is_first_run = ARENA not in op.attributes
        mode = self.record_arena(op)
        analyses.invalidate(Preserved.LIVENESS)
        program = analyses.program
        if mode == "argument" and self.is_typed(program):
            reason = "arena=argument needs offsets, and typed storage has none; use arena=global"
            raise PlanError(None, reason)
        if mode != "alloc" and _take_bounds(program):
            analyses.invalidate()
            program = analyses.program
        frames = Frames(program)
        if mode != "alloc":
            check_needs_no_heap(frames, placed=False)
        check_can_be_placed(frames, self.is_typed(program))
        if self.is_typed(program):
            return Preserved.unless(mode == "alloc" and sink_own_blocks(frames))
        grown = set[Frame]() if is_first_run else _forget_outgrown_offsets(frames)
        for frame in frames.all:
            for storage in frame.storages:
                if is_first_run and storage.op.position is not None:
                    storage.op.attributes[PINNED] = UnitAttr()
            for nested in frame.nested:
                if not nested.frame.is_function:
                    self._choose_parallel_mode(frames, nested)

        for origin, pool in unaddressed(frames):
            name = f"%{origin.value.name_hint}" if origin.value.name_hint else "a memref"
            emit_remark(
                origin.op,
                f"{name} is in pool @{pool.name} but gets no address here, so planned buffers may "
                "overlap it; list its bytes in the pool's `reserved`, or make it a memref.alloc",
            )
        had_choice = False
        if self.algorithm != "bump" and any(
            pool.partition_alignment for pool in frames.pools.by_name.values()
        ):
            from memdialect.transforms.assign_addresses.start_partitions import (
                choose_start_partitions,
            )

            had_choice = choose_start_partitions(frames, self.effort)
        placer = Placer(frames, self.algorithm, self.effort, self.limits)
        placer.place()
        is_static = all(storage.size is not None for storage in frames.storages)
        for frame, layout in placer.layouts.items():
            _write_layout(layout)
            self._place_dynamic(frames, frame, layout, frame in grown)
        _declare_pools(op, frames)
        # Dynamic storage has been replaced, and shared memory may have got a new name.
        is_replaced = not is_static or any(pool.workgroup for pool in frames.pools.by_name.values())
        analyses.invalidate(Preserved.NOTHING if is_replaced else Preserved.LIVENESS)
        # A layout that an option dictates may raise the peak, but not at each level of a recursion.
        is_free = self.algorithm == "auto" and self.parallel in (None, "private")
        if mode == "alloc" and split_arenas(analyses.program, self.algorithm, not is_free):
            analyses.invalidate()
        if (failed := placer.first_failure()) is not None:
            notes = _explain(failed, self.effort, is_whole_problem=not had_choice)
            check_limits(analyses.program.get(Frames), self.limits, notes)
        return Preserved.ALL

    def _choose_parallel_mode(self, frames: Frames, nested: Nested) -> None:
        attributes = nested.op.attributes
        if FRAME_OFFSETS in attributes or ON_STACK in attributes:
            return
        has_heap = frames.arena_mode == "alloc"
        mode = self.parallel or ("private" if has_heap else "slices")
        is_parallel = frames.program.table.of(nested.op).control is Control.PARALLEL
        spaces = {storage.candidates[0].space for storage in nested.frame.storages}
        if nested.frame.is_on_gpu:
            mode = "stack"
        elif not spaces.isdisjoint(frames.program.execution.workgroup_spaces):
            # Each block has its own shared memory already.
            mode = "private" if has_heap else "stack"
        elif frames.fixed_pools and may_use_fixed_pool(nested.frame):
            mode = "slices"
        elif mode == "slices" and frames.program.target.is_llvm_gpu:
            # Slices of the host's arena would not be in the device's memory.
            if starts_kernel(nested.op) or is_in_launch(nested.op):
                mode = "stack"
        if mode == "slices" and (not is_parallel or nested.copies is None):
            mode = "private" if has_heap else "stack"
            if nested.frame.storages and op_name(nested.op) != BACKGROUND_TASK:
                where = "is allocated in each iteration" if has_heap else "goes on the stack"
                emit_remark(
                    nested.op, f"storage in here {where}: the number of iterations has no bound"
                )
        if mode == "slices":
            nested.in_parent_arena = nested.frame.in_parent_arena = True
        elif mode == "stack":
            attributes[ON_STACK] = UnitAttr()

    def _place_dynamic(
        self, frames: Frames, frame: Frame, layout: FrameLayout, has_grown: bool
    ) -> None:
        dynamic = [storage for storage in frame.storages if storage.size is None]
        # What lay above the old static storage of the frame's arena has to clear the new too.
        restacks = has_grown and not any(PINNED in s.op.attributes for s in dynamic)
        pending = {s.op: s for s in dynamic if s.op.position is None or (restacks and not s.arena)}
        leaders = run_leaders(list(pending))
        runs: dict[tuple[AllocOp, str, Attribute | None], dict[AllocOp, Lifetime]] = {}
        for op, storage in pending.items():
            pool = pool_for_dynamic_size(storage)
            # The allocation of a speculated size may fail, which must harm no other buffer.
            key = leaders[op], pool.name, op.attributes.get(SPECULATIVE)
            runs.setdefault(key, {})[op] = storage.lifetime
        last_arena = max((storage.arena for storage in frame.storages), default=0)
        owns_heap_arena = not frame.in_parent_arena and ON_STACK not in frame.op.attributes
        was_placed = any(s.op.operands and s.op not in pending for s in frame.storages)
        for (leader, pool, speculative), members in runs.items():
            is_early = leader.parent is frame.region.first_block and opens_block(leader)
            fixed: list[tuple[int, Lifetime]] = []
            arena = 0
            if owns_heap_arena and is_early and not was_placed and speculative is None:
                fixed = [
                    (layout.placement(item).offset + item.buffer.size, item.buffer.lifetime)
                    for item in layout.items
                    if layout.placement(item).pool == pool
                ]
            else:
                arena = last_arena = last_arena + 1
            point = InsertPoint.after(list(members)[-1])
            placed: dict[AllocOp, SSAValue] = {}
            least = frames.pools.by_name[pool].alignment
            for stacked in stack_up(frames.program, members, fixed, self.algorithm):
                old = stacked.storage
                alignment = max(old.alignment.value.data, least)
                new = AllocOp(
                    old.size,
                    alignment,
                    old.space,
                    pool=pool,
                    arena=arena,
                    offset=align_up(stacked.floor, alignment),
                    above=[placed[lower] for lower in stacked.above],
                    attributes=old.attributes,
                )
                Rewriter.insert_op(derived_from(old, new), point)
                placed[old] = new.storage
            for old, storage in placed.items():
                Rewriter.replace_op(old, [], [storage])
                storage.name_hint = old.storage.name_hint


def _forget_outgrown_offsets(frames: Frames) -> set[Frame]:
    """The frames that have got storage since an earlier run. Their parents place them anew."""
    grown: set[Frame] = set()
    for frame in frames.all:
        outgrown = [nested.op for nested in frame.nested if nested.frame in grown]
        for op in (op for op in outgrown if FRAME_OFFSETS in op.attributes):
            set_frame_offsets(op, {})
        if outgrown or any(storage.op.position is None for storage in frame.storages):
            grown.add(frame)
    return grown


def _take_bounds(program: Program) -> bool:
    """With no heap, storage takes the bound that an import for a heap found too large."""
    storages = [op for op in nested_ops(program.module) if type(op) is AllocOp and op.operands]
    bounds = {op: program.ranges.greatest(op.size) for op in storages if op.position is None}
    taken = {op: n for op, n in bounds.items() if n is not None and n <= MOST_BYTES_ON_A_GUESS}
    for old, bound in taken.items():
        size, alignment = max(bound, 0), old.alignment.value.data
        new = AllocOp(
            size, alignment, old.space, candidates=old.pool_names, attributes=old.attributes
        )
        Rewriter.replace_op(old, derived_from(old, new))
    return bool(taken)


@dataclass
class PlaceStorage(RewritePattern):
    """Gives a `mem.alloc` of constant size its pool and offset."""

    placements: dict[Operation, Placement]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: AllocOp, rewriter: PatternRewriter, /) -> None:
        if (placement := self.placements.pop(op, None)) is None:
            return
        op.pool, op.offset = symbol_attr(placement.pool), i64_attr(placement.offset)
        op.properties.pop("candidates", None)
        rewriter.notify_op_modified(op)


def _write_layout(layout: FrameLayout) -> None:
    storages: dict[Operation, Placement] = {}
    frames: dict[Operation, dict[str, int]] = {}
    for item in layout.items:
        place = layout.placement(item)
        if isinstance(item.owner, Nested):
            frames.setdefault(item.owner.op, {})[place.pool] = place.offset - item.start
        else:
            storages[item.owner.op] = place
    rewrite_each(storages, PlaceStorage(storages))
    for op, offsets in frames.items():
        set_frame_offsets(op, offsets)


def _declare_pools(module: ModuleOp, frames: Frames) -> None:
    pools = frames.pools
    missing = [pool_op(pool) for name, pool in pools.by_name.items() if name not in pools.ops]
    last = next(reversed(pools.ops.values()), None)
    point = InsertPoint.at_start(module.body.block) if last is None else InsertPoint.after(last)
    Rewriter.insert_op(missing, point)


def _explain(failed: FrameLayout, effort: int, *, is_whole_problem: bool) -> list[Note]:
    failure = failed.failure
    assert failure is not None
    notes: list[Note] = []
    for name in failure.buffers[:1]:
        item = failed.items[int(name)]
        short = ", ".join(f"@{pool} is {n} bytes short" for pool, n in failure.shortfalls.items())
        where = item.owner.op if isinstance(item.owner, Nested) else item.owner.naming_op
        notes.append(Note(where, f"{item.name}, {item.buffer.size} bytes, fits nowhere: {short}"))
    verdict = f"no layout found, but one may exist: try effort={4 * effort}"
    if failure.proved:
        verdict = "no layout of these buffers can fit"
        verdict += "" if is_whole_problem else ", at the start partitions that were chosen"
    return [*notes, Note(None, verdict)]
