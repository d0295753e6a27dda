"""
How far a result may reach into a source that is still being read, whatever their sizes and strides.

The index arithmetic of the loops is executed. If all that has been touched of the result so far
always lies below what is touched of the source next, no byte is ever in use by both. The same holds
the other way up, for loops that count down.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.control_flow import AT_MOST_ONCE
from memdialect.analysis.dependence.footprints import Footprints
from memdialect.analysis.dependence.indexing import element_access, loop_dimensions, operand_maps
from memdialect.analysis.dependence.inplace import NotInPlace, why_not_shared
from memdialect.analysis.dependence.movable_storage import is_shared_by_threads
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.sizes.iteration_ranges import IterationRanges
from memdialect.analysis.sizes.ranges import Range
from memdialect.analysis.sizes.terms import Term
from memdialect.dialect.attributes import SLICE_WRITES
from memdialect.ir.affine import Index
from memdialect.ir.linalg import index_ops
from memdialect.ir.loops import inductions
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import blocks_in, enclosing_ops, op_name
from memdialect.support.intervals import intersect
from memdialect.support.shifts import Shifts
from memdialect.targets import Control

_MOST_PIECES = 512
"""A nest with more iterations is followed in this many pieces, each taken to run in any order."""


class SafeShifts(NamedTuple):
    """Where a result may start, counted from the start of its source: in either of two ranges."""

    below: Shifts
    above: Shifts

    def covers(self, claimed: Shifts) -> bool:
        return claimed.high <= self.below.high or claimed.low >= self.above.low


def shared_run(
    memory: FunctionMemory, source: Origin, result: Origin
) -> list[Operation] | NotInPlace:
    """The ops of one block in which both are live: `result` is unused before, `source` after."""
    if reason := why_not_shared(memory, source, result):
        return reason
    liveness = memory.liveness
    common = intersect(liveness.lifetime(source), liveness.lifetime(result))
    first, last = (liveness.flow.steps[step].op for step in (common[0][0], common[-1][1] - 1))
    around_last = {op.parent: op for op in (last, *enclosing_ops(last))}
    first = next(op for op in (first, *enclosing_ops(first)) if op.parent in around_last)
    last = around_last[first.parent]
    if first is memory.aliases.function.op or liveness.is_accessed_before(first, result):
        return NotInPlace("the result is in use before both are live")
    if liveness.is_needed_after(last, source):
        return NotInPlace("the source is needed again")
    if any(op.is_ancestor(each.op) for op in (first, last) for each in (source, result)):
        return NotInPlace("one of them is created where both are live")
    run = [first]
    while run[-1] is not last:
        if run[-1].next_op is None:
            return NotInPlace("they are live together in a cycle of blocks")
        run.append(run[-1].next_op)
    return run


def safe_shifts(
    footprints: Footprints, memory: FunctionMemory, source: Origin, result: Origin
) -> SafeShifts | NotInPlace:
    """Where `result` may lie over `source`, or why it may not at all."""
    program = footprints.views.program
    sizes: list[int] = []
    for origin in (source, result):
        type_ = memref_type(origin.value)
        size = program.sizes.static_bytes(type_)
        if size is None or not has_identity_layout(type_):
            return NotInPlace("one of them has a layout or a dynamic size")
        if program.is_shaped(type_.memory_space):
            return NotInPlace("in this memory the type decides where each element is")
        if not program.sizes.overlay_exactly(type_.element_type, i8):
            return NotInPlace("the width of index is left to the lowering")
        if origin.summary.synchronized or is_shared_by_threads(program, origin.op):
            return NotInPlace("another thread may run the same ops at another pace")
        sizes.append(size)
    run = shared_run(memory, source, result)
    if isinstance(run, NotInPlace):
        return run
    trace = _Trace(footprints, memory, run, dict(zip((source, result), sizes, strict=True)))
    ranges = IterationRanges(program.table, program.graph, program.symbolic, program.ranges, {})
    # Once the result is apart from the source, or they never meet, any shift is as safe.
    highest, lowest = sizes[0], -sizes[1]
    used = _NOTHING
    for of_source, of_result in trace.in_order(run, ranges, _MOST_PIECES):
        used = used.joined(of_result)
        highest = min(highest, of_source.start - used.end)
        lowest = max(lowest, of_source.end - used.start)
    return SafeShifts(Shifts(high=highest), Shifts(low=lowest))


class _Hull(NamedTuple):
    """From the first byte that is touched to the end of the last."""

    start: float
    end: float

    def joined(self, other: "_Hull") -> "_Hull":
        return _Hull(min(self.start, other.start), max(self.end, other.end))


_NOTHING = _Hull(math.inf, -math.inf)


class _Pattern(NamedTuple):
    """The `width` bytes at `offset`, plus some multiples of strides."""

    width: int
    offset: Term = 0
    axes: Sequence[tuple[Term, Term]] = ()
    """Strides, each with a count that its factor is below."""
    subscripts: Sequence[tuple[Term, Index]] = ()
    """Strides, each with its factor."""

    def hull(self, ranges: IterationRanges) -> _Hull:
        def of(term: Term | Index) -> Range:
            return Range(term, term) if isinstance(term, int) else ranges.of(term)

        offsets = of(self.offset)
        for stride, index in self.subscripts:
            offsets = offsets.plus(of(stride).times(of(index)))
        for stride, count in self.axes:
            if (most := of(count).high) < 1:
                return _NOTHING
            offsets = offsets.plus(of(stride).times(Range(0, most - 1)))
        return _Hull(offsets.low, offsets.high + self.width)


class _BoundedAccess(NamedTuple):
    """An access to a buffer that stays within each of `bounds`."""

    origin: Origin
    bounds: Sequence[_Pattern]

    def hull(self, ranges: IterationRanges) -> _Hull:
        hulls = [each.hull(ranges) for each in self.bounds]
        start, end = max(each.start for each in hulls), min(each.end for each in hulls)
        return _Hull(start, end) if start < end else _NOTHING


class _Trace:
    """The bytes that some ops touch of two buffers, in the order in which they do."""

    def __init__(
        self,
        footprints: Footprints,
        memory: FunctionMemory,
        ops: Iterable[Operation],
        sizes: dict[Origin, int],
    ) -> None:
        self._footprints = footprints
        self._table = memory.table
        self._relevant_ops = memory.aliases.relevant_ops
        self._sizes = sizes
        self._accesses: dict[Operation, list[_BoundedAccess]] = {}
        self._touched: dict[Operation, set[Origin]] = {}
        """For each op, the buffers that it or an op inside it accesses."""
        self._indices: dict[Operation, dict[SSAValue, Range]] = {}
        for top in ops:
            for op, access in memory.aliases.accesses_in(top):
                for origin in (o for o in memory.aliases.backing(access.value) if o in sizes):
                    bounded = self._bounded(op, access.value, origin)
                    self._accesses.setdefault(op, []).extend(bounded)
                    for outer in (op, *enclosing_ops(op, top)):
                        self._touched.setdefault(outer, set()).add(origin)
        for op in self._touched:
            if any(inner in self._touched for block in blocks_in(op) for inner in block.ops):
                self._indices[op] = _payload_indices(op)

    def _bounded(self, op: Operation, value: SSAValue, origin: Origin) -> list[_BoundedAccess]:
        whole = _Pattern(self._sizes[origin])
        view = self._footprints.views.of(value)
        if view is None or view.root is not origin.value:
            return [_BoundedAccess(origin, [whole])]
        # An access out of bounds is undefined, so some guard rules it out.
        bounds = [whole]
        element = element_access(op, value)
        scalar = None if element is None or element.is_vector else element
        callee = self._footprints.views.program.externals.callee(op)
        is_slice = callee is not None and SLICE_WRITES in callee.op.attributes
        if is_slice or scalar is not None or operand_maps(op) is not None:
            axes = list(zip(view.strides, view.shape, strict=True))
            bounds.append(_Pattern(view.width, view.offset, axes))
        if scalar is not None:
            subscripts = list(zip(view.strides, scalar.indices, strict=True))
            bounds.append(_Pattern(view.width, view.offset, (), subscripts))
            return [_BoundedAccess(origin, bounds)]
        found = self._footprints.of(op, value, op)
        if not found or any(axis.most is None for each in found for axis in each.axes):
            return [_BoundedAccess(origin, bounds)]
        exact = (
            _Pattern(f.width, f.offset, [(a.stride, a.most or 0) for a in f.axes]) for f in found
        )
        return [_BoundedAccess(origin, [*bounds, pattern]) for pattern in exact]

    def in_order(
        self, ops: Iterable[Operation], ranges: IterationRanges, pieces: int
    ) -> Iterator[Sequence[_Hull]]:
        """A hull in each buffer, for each group of accesses whose order is not known."""
        for op in filter(self._touched.__contains__, ops):
            control = self._table.of(op).control if op.regions else None
            is_plain = op not in self._accesses and all(len(r.blocks) < 2 for r in op.regions)
            counter = self._counter(op, ranges) if is_plain and control is Control.LOOP else None
            is_outermost = not ranges.counters
            if is_plain and control in AT_MOST_ONCE:
                # Two branches that may run are followed one after the other, which misses nothing.
                yield from self.in_order(self._inner_ops(op, ranges), ranges, pieces)
            elif counter is not None and (len(self._touched[op]) > 1 or is_outermost):
                variable, values = counter
                length = max(1, -(-len(values) // pieces))
                for start in range(0, len(values), length):
                    some = values[start : start + length]
                    inner = ranges.narrowed({variable: Range(some[0], some[-1])})
                    if len(some) == 1:
                        share = max(1, pieces // len(values))
                        yield from self.in_order(self._inner_ops(op, inner), inner, share)
                    else:
                        yield self._in_any_order(self._inner_ops(op, inner), inner)
            else:
                yield self._in_any_order([op], ranges)

    def _in_any_order(self, ops: Iterable[Operation], ranges: IterationRanges) -> list[_Hull]:
        hulls = dict.fromkeys(self._sizes, _NOTHING)
        pending = [(op, ranges) for op in ops]
        for op, outer in pending:
            for access in self._accesses.get(op, ()):
                hulls[access.origin] = hulls[access.origin].joined(access.hull(outer))
            if op not in self._indices:
                continue
            counters = self._indices[op]
            if (counter := self._counter(op, outer)) is not None:
                variable, values = counter
                if not values:
                    continue
                counters = {variable: Range(values[0], values[-1])}
            inner = outer.narrowed(counters) if counters else outer
            pending += ((each, inner) for each in self._inner_ops(op, outer))
        return list(hulls.values())

    def _inner_ops(self, op: Operation, ranges: IterationRanges) -> list[Operation]:
        """The ops in those regions of `op` that may run."""
        regions = op.regions
        if op_name(op) == "scf.if" and (taken := ranges.truth(op.operands[0])) is not None:
            regions = regions[:1] if taken else regions[1:]
        blocks = (block for region in regions for block in region.blocks)
        return [
            o for block in blocks for o in self._relevant_ops.get(block, ()) if o in self._touched
        ]

    def _counter(self, loop: Operation, ranges: IterationRanges) -> tuple[SSAValue, range] | None:
        """A loop's one induction variable, and a range that starts with the values it takes."""
        match inductions(loop):
            case [induction]:
                lowers = [ranges.of(bound) for bound in induction.lower]
                uppers = [ranges.of(bound) for bound in induction.upper]
                step, end = ranges.of(induction.step), min(each.high for each in uppers)
            case _:
                return None
        if any(each.low != each.high for each in (*lowers, step)) or step.low < 1:
            return None
        if end >= 1 << 31 or (induction.unsigned and min(r.low for r in lowers + uppers) < 0):
            return None
        start = max(each.low for each in lowers)
        return induction.variable, range(int(start), int(end), int(step.low))


def _payload_indices(op: Operation) -> dict[SSAValue, Range]:
    """The range of each `linalg.index` of a structured op, where its operands' types give it."""
    if (maps := operand_maps(op)) is None:
        return {}
    extents = {
        dimension: extent
        for operand, indexing in zip(op.operands, maps, strict=True)
        if is_memref(operand.type)
        for dimension, extent in zip(
            loop_dimensions(indexing), operand.type.get_shape(), strict=False
        )
        if extent > 0
    }
    return {
        inner.results[0]: Range(0, extents[loop] - 1)
        for inner, loop in index_ops(op).items()
        if inner.parent_op() is op and loop in extents
    }
