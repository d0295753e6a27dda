"""Emits a fused loop as an `scf.for`, with the loops inside it."""

from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from math import gcd, prod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, MemRefType, i64
from xdsl.dialects.linalg.ops import CopyOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.dialect import BufferOp
from memdialect.ir.linalg import assigning_op
from memdialect.ir.memref import memref_type
from memdialect.shrinking.buffers import storage_of, tenant_of
from memdialect.shrinking.builder import IndexSum, InRange, SliceBuilder, dot
from memdialect.shrinking.loops import FusedLoop
from memdialect.shrinking.model import BlockBuffer, ScheduleStep
from memdialect.shrinking.search import FusionPlan, LoopPlan
from memdialect.shrinking.slice_calls import emit_slice_call
from memdialect.shrinking.slices import SliceEmitter
from memdialect.shrinking.step_slices import OperandPlace, OperandViews, StepSlice
from memdialect.shrinking.timing import BufferWindow, FusedStep

_Slices = Mapping[Operation, StepSlice]
"""The part of each step that runs at some point of the loops."""


class _Cadence(NamedTuple):
    """The ticks `period * n + delay`, for `count` values of `n` from 0."""

    period: int
    delay: int
    count_: int

    @property
    def last(self) -> int:
        return self.period * (self.count_ - 1) + self.delay


class _Clock:
    """Counts the ticks of a loop as coarsely as its members allow, from 0."""

    def __init__(self, loop: FusedLoop) -> None:
        self._loop = loop
        self._tick = gcd(*(member.period for member in loop.members))
        self._start = min(member.delay for member in loop.members)
        self.ticks = 1 + max(self.of_member(member).last for member in loop.members)

    def of_member(self, member: FusedStep) -> _Cadence:
        delay = (member.delay - self._start) // self._tick
        return _Cadence(member.period // self._tick, delay, member.slicing.slices)

    def of_rolling(self, buffer: BlockBuffer) -> _Cadence:
        """The ends of the epochs between the first use of a window and the last."""
        window = self._loop.windows[buffer]
        users = [access.member for access in self._loop.accesses[buffer]]
        first = min(user.delay for user in users)
        first += (window.phase - first) % window.epoch
        count = -((first - max(user.last_tick for user in users)) // window.epoch)
        delay = (first - self._start) // self._tick
        return _Cadence(window.epoch // self._tick, delay, max(count, 1))


def new_tenant(buffer: BlockBuffer, shape: tuple[int, ...]) -> BufferOp:
    """A smaller tenant of the same `mem.alloc`, which keeps its pools and alignment."""
    old, storage = tenant_of(buffer), storage_of(buffer)
    storage.properties["static_size"] = IntegerAttr(prod(shape) * buffer.element_bytes, i64)
    whole = memref_type(old.buffer)
    type_ = MemRefType(whole.element_type, shape, memory_space=whole.memory_space)
    new = BufferOp(old.storage, type_, attributes=old.attributes)
    new.location = old.location
    # The setter strips one numeric suffix, and errors should still name `%alloc_7`.
    new.buffer.name_hint = old.buffer.name_hint and f"{old.buffer.name_hint}_0"
    return new


class LoopEmitter:
    """Moves steps of a block into new loops, and makes the windows of the buffers between them."""

    def __init__(self, point: InsertPoint) -> None:
        self._builder = SliceBuilder(point)
        self._windows: dict[BlockBuffer, SSAValue] = {}
        """By the buffer of the block."""
        self._views = OperandViews(self._builder, self._tenant)

    def emit_step(self, step: ScheduleStep) -> None:
        """A whole step that reads through folded copies."""
        self._replace(StepSlice.whole(step))

    def emit_loop(self, plan: LoopPlan) -> None:
        """An outermost loop, without the steps that it hoists."""
        self._loop(plan, {m.step.op: StepSlice.whole(m.step) for m in plan.loop.members})

    def _replace(self, piece: StepSlice) -> None:
        """Replace the op of a step by one slice of it."""
        self._builder.source = piece.step.op
        if piece.nest.structure.behaviour.slice_function:
            emit_slice_call(self._builder, self._views, piece)
        else:
            SliceEmitter(self._builder, self._views).emit(piece)
        Rewriter.erase_op(piece.step.op)

    def _tenant(self, buffer: BlockBuffer) -> SSAValue:
        found = self._windows.get(buffer.whole) or buffer.whole.value
        assert found is not None
        return found

    def _create(self, buffer: BlockBuffer, shape: tuple[int, ...]) -> None:
        if buffer.whole not in self._windows:
            self._builder.source = None
            tenant = self._builder.insert(new_tenant(buffer.whole, shape))
            self._windows[buffer.whole] = tenant.buffer

    def _loop(self, plan: LoopPlan, slices: _Slices) -> None:
        builder, loop, clock = self._builder, plan.loop, _Clock(plan.loop)
        for buffer, window in loop.windows.items():
            if not window.transient:
                self._create(buffer, window.shape_of(buffer))

        with builder.loop(IndexSum(), IndexSum(clock.ticks)) as tick:
            if (overlap := loop.overlap) and overlap.initializer:
                due = min(clock.of_member(a.member).delay for a in loop.accesses[overlap.result])
                with self._guard(tick, _Cadence(1, due, 1)):
                    self.emit_step(overlap.initializer)
            runs = groupby(plan.body, lambda each: clock.of_member(each[0].members[0]))
            for cadence, run in runs:
                body = list(run)
                # A window that other ticks' members use too has to be defined outside this guard.
                for buffer in (buffer for segment, _ in body for buffer in segment.shared):
                    self._create(buffer, loop.windows[buffer].shape_of(buffer))
                with self._guard(tick, cadence) as number:
                    for segment, inner in body:
                        parts = dict(self._parts(loop, segment.members, slices, number))
                        self._segment(inner, parts)
            rolling = [buffer for buffer, window in loop.windows.items() if window.kept]
            for cadence, group in groupby(rolling, clock.of_rolling):
                with self._guard(tick, cadence):
                    for buffer in group:
                        builder.source = loop.accesses[buffer][0].member.step.op
                        self._roll(self._tenant(buffer), loop.windows[buffer])
            builder.source = loop.members[-1].step.op

    @contextmanager
    def _guard(self, tick: IndexSum, cadence: _Cadence) -> Generator[IndexSum]:
        """Builds code that runs only on the ticks of `cadence`, and gives how many came before."""
        builder, elapsed = self._builder, tick - cadence.delay
        span = cadence.last - cadence.delay
        tests = builder.test([InRange(elapsed, range(span + 1))])
        if cadence.count_ == 1:
            with builder.only_if(tests):
                yield IndexSum()
            return
        number = elapsed
        if cadence.period > 1:
            number = builder.quotient(elapsed, cadence.period, span)
            exact = builder.number(number * cadence.period), builder.number(elapsed)
            tests.append(builder.compare("eq", *exact))
        value = builder.index(number)
        with builder.only_if(tests):
            yield builder.variable(value, range(cadence.count_))

    def _parts(
        self, loop: FusedLoop, members: Iterable[FusedStep], slices: _Slices, number: IndexSum
    ) -> Iterable[tuple[Operation, StepSlice]]:
        """The slice of that number of each member, where it lies in the windows at that tick."""
        for member in members:
            piece = slices[member.step.op].part(member.slicing, number)
            places = dict(piece.places)
            for access in member.step.accesses:
                if access.buffer in loop.windows and access.operand is not None:
                    place = loop.windows[access.buffer].place(member, access)
                    base = IndexSum(place.offset) - dot(piece.starts(access.operand), place.strides)
                    if place.slots > 1:
                        slot = self._builder.remainder(number + place.lead, place.slots)
                        base += slot * place.advance
                    places[access.operand] = OperandPlace(access.buffer, base, place.strides)
            yield member.step.op, replace(piece, places=places)

    def _segment(self, plan: FusionPlan, slices: _Slices) -> None:
        # A tick at which all of it would compute padding is skipped with one test.
        first, *others = (
            [each for each, size in zip(p.within_nest(), p.nest.extents, strict=True) if size == 1]
            for p in slices.values()
        )
        common = [each for each in first if all(each in other for other in others)]
        with self._builder.only_where(common):
            self._stages(plan, slices)

    def _stages(self, plan: FusionPlan, slices: _Slices) -> None:
        """Emit a plan for slices. Its buffers are windows, which are made where they are born."""
        for stage in plan.stages:
            if isinstance(stage, int):
                step, pair = plan.schedule.steps[stage], plan.schedule.in_place.get(stage)
                self._create_parts(step.buffers, dict([pair] if pair else []))
                self._replace(slices[step.op])
                continue
            loop = stage.loop
            if stage.hoisted is not None:
                self._stages(stage.hoisted, slices)
            self._create_parts((b for b in loop.accesses if b not in loop.windows), loop.merged)
            self._loop(stage, slices)

    def _create_parts(
        self, buffers: Iterable[BlockBuffer], merged: Mapping[BlockBuffer, BlockBuffer]
    ) -> None:
        for buffer in buffers:
            if buffer.part_of and buffer.shape is not None and buffer not in merged.values():
                self._create(buffer, buffer.shape)
        for source, result in merged.items():
            self._windows[result.whole] = self._tenant(source)

    def _roll(self, dense: SSAValue, window: BufferWindow) -> None:
        """Copy what is still needed to the start of the window, in pieces that do not overlap."""
        builder = self._builder
        planes = memref_type(dense).element_count() // window.width

        def move(target: IndexSum, count: int) -> None:
            read, written = (
                builder.reinterpret(dense, (planes, count), builder.number(at), (window.width, 1))
                for at in (target + window.advance, target)
            )
            builder.insert(assigning_op(CopyOp, read, written))

        pieces, rest = divmod(window.kept, window.advance)
        if pieces == 1:
            move(IndexSum(), window.advance)
        elif pieces:
            with builder.loop(IndexSum(), IndexSum(pieces)) as piece:
                move(piece * window.advance, window.advance)
        if rest:
            move(IndexSum(window.kept - rest), rest)
