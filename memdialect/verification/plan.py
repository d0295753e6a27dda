"""Proves a plan safe from the IR alone, given the analyses."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import product
from typing import NoReturn

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.frames.dynamic_sizes import may_use_storage, opens_block
from memdialect.analysis.frames.frames import (
    Frame,
    Frames,
    Nested,
    Placed,
    Storage,
    run_time_arenas,
)
from memdialect.analysis.frames.global_arenas import GlobalArenas
from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.diagnostics import Note, PlanError
from memdialect.dialect import AllocOp
from memdialect.dialect.attributes import PINNED
from memdialect.support.bitsets import union
from memdialect.support.intervals import Lifetime, conflicting_pairs, intersect
from memdialect.support.shifts import Shifts
from memdialect.targets import Control
from memdialect.verification.barriers import check_barriers
from memdialect.verification.memory_kinds import check_memory_kinds
from memdialect.verification.tenants import check_tenants


def check_plan(frames: Frames) -> None:
    """
    Prove that no two buffers that are live together share a byte, and that all fit their pools.
    """
    for function in frames.program.functions:
        check_tenants(frames.program, function)
    check_memory_kinds(frames)
    address_bits = min(8 * frames.program.sizes.layout.index_bytes, 63)
    for frame in frames.measure().all:
        for nested in frame.nested:
            _check_nesting(frames, nested)
        by_pool: dict[str, list[Placed]] = {}
        for placed in frame.placed:
            if placed.offset % placed.alignment:
                _misaligned(placed.owner, placed.offset, placed.alignment)
            if placed.offset + placed.size >= 1 << address_bits:
                raise PlanError(
                    placed.owner.op,
                    f"{_name(placed.owner)} ends at byte {placed.offset + placed.size} of pool "
                    f"@{placed.pool}, which does not fit the {address_bits} bits of an index",
                )
            by_pool.setdefault(placed.pool, []).append(placed)
        for pool, start in product(by_pool, frame.start_partitions):
            beside = (
                (p, lifetime)
                for p, lifetime in frame.occupied
                if p.pool == pool and (isinstance(p.owner, Nested) or start in p.owner.partitions)
            )
            _check_fixed_ranges(frame, list(beside))
        for (pool, arena), members in run_time_arenas(frame).items():
            _check_allocation_point(frame, members, arena)
            _check_run_time_ranges(frames, frame, members, [] if arena else by_pool.get(pool, []))
    check_frames_can_move(frames)
    check_barriers(frames.program)


def _name(owner: Storage | Nested) -> str:
    if isinstance(owner, Storage):
        return owner.name
    return f"the frame of @{owner.frame.function.name}" if owner.frame.is_function else "a slice"


def _misaligned(owner: Storage | Nested, offset: object, alignment: int) -> NoReturn:
    message = f"{_name(owner)} is at offset {offset}, which is not a multiple of {alignment}"
    raise PlanError(owner.op, message)


def _overlap(frame: Frame, first: Storage | Nested, second: Storage | Nested, how: str) -> NoReturn:
    time = intersect(first.lifetime, second.lifetime)[0][0]
    raise PlanError(
        second.op,
        f"{_name(second)} and {_name(first)} are live together, but {how}",
        [
            Note(first.op, f"{_name(first)} is here"),
            Note(frame.timeline.op_at(time), "both are live here"),
        ],
    )


def _check_nesting(frames: Frames, nested: Nested) -> None:
    if nested.in_parent_arena and not nested.frame.is_function and nested.frame.extents:
        is_parallel = frames.program.table.of(nested.op).control is Control.PARALLEL
        if not is_parallel or nested.copies is None:
            raise PlanError(nested.op, "slices need a parallel loop whose trip count has a bound")


def _check_fixed_ranges(frame: Frame, occupied: list[tuple[Placed, Lifetime]]) -> None:
    """Sweep through time, keeping what is live in order of address."""
    ranges = [placed for placed, _ in occupied]
    events = [
        (time, is_start, number)
        for number, (placed, lifetime) in enumerate(occupied)
        if placed.size
        for interval in lifetime
        for time, is_start in zip(interval, (True, False), strict=True)
    ]
    allowed: dict[tuple[object, object], Shifts] = {
        (each.source, each.result): each.shifts for each in frame.overlaps
    }
    # Only what overlaps a neighbour can reach past it.
    overlapping: set[int] = set()
    live: list[tuple[int, int]] = []
    for _, is_start, number in sorted(events):
        placed = ranges[number]
        position = bisect_left(live, (placed.offset, number))
        if not is_start:
            del live[position]
            overlapping.discard(number)
            continue
        inside = bisect_left(live, (placed.offset + placed.size, 0))
        neighbours = [each for _, each in live[max(0, position - 1) : inside]]
        for neighbour in (*neighbours, *sorted(overlapping)):
            other = ranges[neighbour]
            start = max(placed.offset, other.offset)
            end = min(placed.offset + placed.size, other.offset + other.size)
            if start >= end:
                continue
            how = f"share bytes {start} to {end} of pool @{placed.pool}"
            for old, new in ((other, placed), (placed, other)):
                if (shifts := allowed.get((old.owner, new.owner))) is not None:
                    if shifts.allows(new.offset - old.offset):
                        break
                    how += f", at a shift of {new.offset - old.offset} that is not allowed"
            else:
                _overlap(frame, other.owner, placed.owner, how)
            overlapping |= {number, neighbour}
        insort(live, (placed.offset, number))


def _ops_between(first: Operation, last: Operation) -> Iterator[Operation]:
    op = first.next_op
    while op is not None and op is not last:
        yield op
        op = op.next_op


def _check_allocation_point(frame: Frame, members: list[Storage], arena: int) -> None:
    """Check that nothing needs a run-time arena before its last member, where it is allocated."""
    first, last = members[0].op, members[-1].op
    is_one_run = all(member.op.parent is first.parent for member in members) and (
        first is last or not any(map(may_use_storage, _ops_between(first, last)))
    )
    if not is_one_run:
        raise PlanError(last, "storage that shares an arena of dynamic size must stand together")
    if not arena and (
        frame.in_parent_arena
        or first.parent is not frame.region.first_block
        or not opens_block(first)
    ):
        raise PlanError(
            first,
            "the frame's own arena exists before this size is known; give it an `arena` number",
        )


def _check_run_time_ranges(
    frames: Frames, frame: Frame, members: list[Storage], fixed: list[Placed]
) -> None:
    program = frames.program
    number_of: dict[SSAValue, int] = {
        member.op.storage: number for number, member in enumerate(members)
    }
    below: list[int] = []
    for member in members:
        if any(lower not in number_of for lower in member.op.above):
            raise PlanError(
                member.op, "`above` must name storage of dynamic size in the same arena"
            )
        below.append(union(below[n] | 1 << n for n in map(number_of.__getitem__, member.op.above)))
        start = _start(frames, member.op)
        is_aligned = all(factor % member.alignment == 0 for factor in start.terms.values())
        if not member.op.above and not (is_aligned and program.ranges.of(start).low >= 0):
            _misaligned(member, "a value" if start.symbols else start.constant, member.alignment)

    def lies_above(upper: Storage, end: Polynomial) -> bool:
        return program.ranges.of(_start(frames, upper.op) - end).low >= 0

    def end_of(lower: Storage) -> Polynomial | None:
        size = program.symbolic.of(lower.op.size)
        return None if lower.op.above else _start(frames, lower.op) + size

    lifetimes = [*(m.lifetime for m in members), *(placed.owner.lifetime for placed in fixed)]
    for number, conflicts in enumerate(conflicting_pairs(lifetimes)[: len(members)]):
        member = members[number]
        for other in sorted(conflicts):
            if other >= len(members):
                placed = fixed[other - len(members)]
                owner = placed.owner
                is_apart = not placed.size or lies_above(
                    member, Polynomial.of(placed.offset + placed.size)
                )
            elif other < number:
                owner = members[other]
                is_apart = bool(below[number] >> other & 1) or any(
                    (end := end_of(lower)) is not None and lies_above(upper, end)
                    for upper, lower in ((member, owner), (owner, member))
                )
            else:
                continue
            if not is_apart:
                _overlap(frame, owner, member, "cannot be proved to share no byte")


def _start(frames: Frames, storage: AllocOp) -> Polynomial:
    """Its offset, or with `above` the least that it can be."""
    return frames.program.symbolic.of(storage.position or 0)


def check_frames_can_move(frames: Frames) -> None:
    """Check that a frame with offsets that count from the start of a pool does start there."""
    bases = GlobalArenas.of(frames).bases
    if not any(base for each in bases.values() for base in each.values()):
        return
    anchors: dict[Frame, dict[str, Storage]] = {}
    for frame in frames.all:
        own = anchors[frame] = {
            storage.pool.name: storage
            for storage in frame.storages
            if storage.pool is not None
            and (
                PINNED in storage.op.attributes
                or (frame.in_parent_arena and storage.pool.lowered_as == "attributes")
            )
        }
        for nested in frame.nested:
            own |= {p: s for p, s in anchors.get(nested.frame, {}).items() if nested.takes(p)}
        for pool, storage in own.items():
            if base := bases.get(frame, {}).get(pool):
                kept = "pin" if PINNED in storage.op.attributes else "one address"
                raise PlanError(
                    storage.op,
                    f"{storage.name} cannot keep its {kept}: other functions may run while "
                    f"@{frame.function.name} does, and take the first {base} bytes of "
                    f"@{pool}; name the true entry points with entry=",
                )
