"""In-place legality: whether a result may be written over a source that is still being read."""

import itertools
import math
from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from memdialect.analysis.aliasing.origins import Access, AliasRoot, Origin
from memdialect.analysis.control_flow import AT_MOST_ONCE
from memdialect.analysis.dependence.footprints import Footprint, Footprints, LoopDim
from memdialect.analysis.dependence.indexing import element_access, loop_dimensions
from memdialect.analysis.dependence.movable_storage import is_shared_by_threads
from memdialect.analysis.dependence.structured import structured_op
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.sizes.terms import Term, minus, quotient, times
from memdialect.ir.affine import Applied, Index
from memdialect.ir.loops import inductions
from memdialect.ir.memref import has_identity_layout, memref_type
from memdialect.ir.ops import enclosing_ops, op_name
from memdialect.support.intervals import Interval, intersect


class _ByteAccess(NamedTuple):
    op: Operation
    access: Access
    path: list[Operation]
    """From the op in which both buffers are live down to `op`."""
    buffer: SSAValue
    """The source or the result, whichever the access may reach."""


class NotInPlace(NamedTuple):
    """The failure of a proof that a result may overwrite its source."""

    reason: str


def prove_overwrite(
    footprints: Footprints, memory: FunctionMemory, source: Origin, result: Origin
) -> Interval | NotInPlace:
    """The steps in which `result` may live in the bytes of `source`, or why it may not."""
    op = overlap_op(memory, source, result)
    if isinstance(op, NotInPlace):
        return op
    reason = why_not_in_place(footprints, memory, op, source.value, result.value)
    first, last = memory.liveness.flow.span(op)
    return NotInPlace(reason) if reason else (first, last + 1)


def why_not_shared(memory: FunctionMemory, source: Origin, result: Origin) -> NotInPlace | None:
    """What forbids the one to overwrite the other, in whichever order they are accessed."""
    liveness = memory.liveness
    for origin in (source, result):
        if (captor := origin.summary.captured_by) is not None:
            return NotInPlace(f"{op_name(captor)} may keep a pointer to one of them")
        if origin.summary.compared:
            return NotInPlace("the address of one of them is compared")
        if liveness.carriers(origin):
            return NotInPlace("a loop carries one of them past its next allocation")
    if not intersect(liveness.lifetime(source), liveness.lifetime(result)):
        return NotInPlace("they are never live together")
    return None


def overlap_op(memory: FunctionMemory, source: Origin, result: Origin) -> Operation | NotInPlace:
    """The one op in which both are live: `result` is unused before it, and `source` after it."""
    if (refusal := why_not_shared(memory, source, result)) is not None:
        return refusal
    liveness = memory.liveness
    overlap = intersect(liveness.lifetime(source), liveness.lifetime(result))
    inner = liveness.flow.steps[overlap[0][0]].op
    reason = "the source is still needed after the result is first written"
    for op in (inner, *enclosing_ops(inner)):
        if op is memory.aliases.function.op:
            break
        first, last = liveness.flow.span(op)
        if first > overlap[0][0] or last < overlap[-1][1] - 1:
            continue
        if liveness.is_accessed_before(op, result):
            reason = "the result is in use before the source is last read"
        elif not liveness.is_needed_after(op, source):
            # An op inside a loop that is one step has the span of that loop.
            return liveness.flow.steps[first].op
    return NotInPlace(reason)


def why_not_in_place(
    footprints: Footprints,
    memory: FunctionMemory,
    top: Operation,
    source: SSAValue,
    result: SSAValue,
    alias_roots: tuple[Set[AliasRoot], Set[AliasRoot]] | None = None,
) -> str | None:
    """
    The dependence in `top` that forbids giving two values one address, or None if there is none.
    `alias_roots` are all that may be the same allocation as each, if that is known better than from
    their origins.
    """
    if not all(has_identity_layout(memref_type(value)) for value in (source, result)):
        return "one of them has a layout"
    program = footprints.views.program
    if source.type != result.type and program.is_shaped(memref_type(result).memory_space):
        return "their types differ, and in this memory the type decides where each element is"
    if not program.sizes.overlay_exactly(*(memref_type(v).element_type for v in (source, result))):
        return "the width of index is left to the lowering"
    if isinstance(result.owner, Operation) and is_shared_by_threads(program, result.owner):
        return "another thread may run the same op, and read what this one has written"
    aliases = memory.aliases
    sides: list[list[_ByteAccess]] = []
    for side, value in enumerate((source, result)):
        same = alias_roots[side] if alias_roots else aliases.with_phis(aliases.backing(value))
        own = aliases.accesses_through(top, same)
        sides.append([_ByteAccess(o, a, [o, *enclosing_ops(o, top)][::-1], value) for o, a in own])
    return _DependenceCheck(footprints).through_op(sides[0], sides[1], 0)


class _DependenceCheck:
    """
    Follows a loop nest inwards. No loop may carry a dependence between source and result, and in
    one iteration the last access to the source must come before the first access to the result.
    """

    def __init__(self, footprints: Footprints) -> None:
        self._footprints = footprints
        self._program = footprints.views.program

    def through_op(self, old: list[_ByteAccess], new: list[_ByteAccess], depth: int) -> str | None:
        if not old or not new:
            return None
        op = old[0].path[depth]
        own = [each.op is op for each in (*old, *new)]
        if any(own):
            structure = structured_op(self._program, op)
            if not all(own) or structure is None or structure.initializes:
                return f"it is not known in which order {op_name(op)} reads and writes them"
            if any(each.access.writes for each in old) or any(t.access.reads for t in new):
                return f"{op_name(op)} writes the source or reads the result"
            return self._across_iterations(op, old, new)
        control = self._program.table.of(op).control
        if control not in AT_MOST_ONCE:
            if not inductions(op):
                return f"{op_name(op)} may run the accesses again"
            if reason := self._across_iterations(op, old, new):
                return reason
        if any(len(region.blocks) > 1 for region in op.regions):
            return f"{op_name(op)} has branches inside"
        by_block: dict[Block | None, tuple[list[_ByteAccess], list[_ByteAccess]]] = {}
        for side, accesses in enumerate((old, new)):
            for each in accesses:
                by_block.setdefault(each.path[depth + 1].parent, ([], []))[side].append(each)
        for sides in by_block.values():
            if reason := self._through_block(*sides, depth + 1):
                return reason
        return None

    def _through_block(
        self, old: list[_ByteAccess], new: list[_ByteAccess], depth: int
    ) -> str | None:
        if not old or not new:
            return None
        last, first = old[-1].path[depth], new[0].path[depth]
        if last is first:
            old = [each for each in old if each.path[depth] is last]
            new = [each for each in new if each.path[depth] is last]
            return self.through_op(old, new, depth)
        is_ordered = self._program.dominance.precedes(last, first)
        return None if is_ordered else "the source is used again after the result is written"

    def _across_iterations(
        self, loop: Operation, old: list[_ByteAccess], new: list[_ByteAccess]
    ) -> str | None:
        if self._is_indexed_alike(loop, [*old, *new]):
            return None
        counters = self._footprints.inductions(loop)
        if counters and all(count == 1 for _, _, count in counters):
            return None
        reads, writes = self._footprints_of(old), self._footprints_of(new)
        if reads is None or writes is None:
            return "the elements that are accessed cannot be followed"
        for read, written in itertools.product(reads, writes):
            keys = dict.fromkeys(a.key for a in (*read.axes, *written.axes) if a.op is loop)
            # An op with no loops left reads its one element before it writes.
            if not all(self._no_carried_dependence(key, read, written) for key in keys):
                return f"one iteration of {op_name(loop)} may write what another reads"
        return None

    def _is_indexed_alike(self, loop: Operation, accesses: list[_ByteAccess]) -> bool:
        """The common case: buffers of one shape, where each counter is the same index of all."""
        views = self._footprints.views
        first, last = views.of(accesses[0].buffer), views.of(accesses[-1].buffer)
        if first is None or last is None or (first.shape, first.width) != (last.shape, last.width):
            return False
        if any(each.access.value is not each.buffer for each in accesses):
            return False
        indices: list[Sequence[Hashable]] = []
        counters: Sequence[Hashable]
        if (structure := structured_op(views.program, loop)) is not None:
            counters = range(structure.maps[0].num_dims)
            for operand, indexing in zip(loop.operands, structure.maps, strict=True):
                if operand is first.root or operand is last.root:
                    indices.append(loop_dimensions(indexing))
        else:
            counters = [induction.variable for induction in inductions(loop) or ()]
            for each in accesses:
                access = element_access(each.op, each.buffer)
                plain = () if access is None or access.lanes else access.indices
                indices.append([_variable(index) for index in plain])
        return all(
            any(all(index == counter for index in each) for each in zip(*indices, strict=False))
            for counter in counters
        )

    def _footprints_of(self, accesses: list[_ByteAccess]) -> list[Footprint] | None:
        footprints: list[Footprint] = []
        for op, access, path, buffer in accesses:
            found = self._footprints.of(op, access.value, path[0])
            if not found or found[0].root is not buffer:
                return None
            footprints += found
        return footprints

    def _no_carried_dependence(self, key: Hashable, first: Footprint, second: Footprint) -> bool:
        """Whether the loop of the counter `key` carries no dependence between two footprints."""
        keys = [axis.key for axis in first.axes]
        if key not in keys:
            return False
        depth = keys.index(key) + 1
        outer = [[(axis.key, axis.stride) for axis in f.axes[:depth]] for f in (first, second)]
        if outer[0] != outer[1] or (stride := _magnitude(first.axes[depth - 1].stride)) == 0:
            return False
        windows: list[tuple[Term, Term]] = []
        jumps: list[Term] = []
        for footprint in (first, second):
            inner = footprint.axes[depth:]
            near = [axis for axis in inner if not _steps_over(axis, stride)]
            jumps += [_magnitude(axis.stride) for axis in inner if axis not in near]
            if (window := self._footprints.window(footprint, near)) is None:
                return False
            windows.append(window)
        (low, high), (other_low, other_high) = windows
        is_at_most = self._footprints.is_at_most
        return (
            is_at_most(minus(high, other_low), stride, first.root)
            and is_at_most(minus(other_high, low), stride, first.root)
            and all(_step_over_all(jumps, stride, f.axes[depth - 1].most) for f in (first, second))
        )


def _variable(index: Index) -> SSAValue | None:
    """The value that an index is, if it is no more than that."""
    if isinstance(index, Applied) and isinstance(index.expression, AffineDimExpr):
        return index.dimensions[index.expression.position]
    return index if isinstance(index, SSAValue) else None


def _magnitude(stride: Term) -> Term:
    return abs(stride) if isinstance(stride, int) else stride


def _steps_over(axis: LoopDim, stride: Term) -> bool:
    if isinstance(axis.stride, int):
        return isinstance(stride, int) and abs(axis.stride) >= stride
    return quotient(axis.stride, stride) is not None


def _step_over_all(jumps: Sequence[Term], stride: Term, count: Term | None) -> bool:
    """Whether inner loops jump by whole rows while the counter stays in one, as down a column."""
    if not jumps:
        return True
    if count is None:
        return False
    row = times(stride, count)
    numbers = [jump for jump in jumps if isinstance(jump, int)]
    if isinstance(row, int) and len(numbers) == len(jumps):
        return row <= math.gcd(*numbers)
    return all(quotient(jump, row) is not None for jump in jumps)
