"""Which storage in a partitioned memory has to start at the same partition."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.ir import SSAValue

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import Access, Origin, OriginKind
from memdialect.analysis.frames.frames import Frames, Storage
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.partitions import spread
from memdialect.ir.memref import is_memref
from memdialect.support.graphs import connected_components


class Tie(NamedTuple):
    """Storage that starts at one partition."""

    storages: list[Storage]
    is_at_zero: bool
    """It is tied to memory that the plan does not place, which is taken to start at 0."""


def partition_ties(frames: Frames) -> list[Tie]:
    """All storage in partitioned pools, in program order."""
    program = frames.program
    storages = [storage for storage in frames.storages if storage.candidates[0].partitions]
    owner = {tenant: storage for storage in storages for tenant in storage.tenants}
    neighbours: dict[Origin, list[Origin]] = {}
    for first, *others in filter(None, (*(list(s.tenants) for s in storages), *_tied(program))):
        for other in others:
            neighbours.setdefault(first, []).append(other)
            neighbours.setdefault(other, []).append(first)
    ties: list[Tie] = []
    for origins in connected_components(owner, lambda each: neighbours.get(each, ())):
        members = list(dict.fromkeys(owner[each] for each in origins if each in owner))
        is_at_zero = any(o not in owner and not _is_passed(program, o) for o in origins)
        ties.append(Tie(members, is_at_zero))
    return ties


def _is_passed(program: Program, origin: Origin) -> bool:
    """Whether it stands for the origins of known callers."""
    function = program.graph.function_with_argument(origin.value)
    return origin.kind is OriginKind.ARGUMENT and function is not None and function.is_internal


def _tied(program: Program) -> Iterator[list[Origin]]:
    for function in program.functions:
        aliases = program.memory(function).aliases
        for op in aliases.accesses:
            # With those in its regions, since a workspace will be used with the op in it.
            used = [each for _, each in aliases.accesses_in(op) if _partitions(program, each.value)]
            tiles = [access.value for access in used]
            callees = program.graph.may_run.get(op)
            if callees is None and not _crosses_partitions(program, used):
                yield _origins(aliases, tiles)
                continue
            # A value has one start, whichever buffer it is.
            yield from (_origins(aliases, [tile]) for tile in tiles)
            for callee in (each for each in callees or () if not each.is_external):
                inner = program.memory(callee).aliases
                # The callee of an indirect call is its first operand.
                for given, taken in zip(op.operands[::-1], callee.arguments[::-1], strict=False):
                    if _partitions(program, given):
                        yield [*aliases.origins(given), *inner.origins(taken)]


def _crosses_partitions(program: Program, accesses: list[Access]) -> bool:
    """Whether an op streams one tile into another, which engines do between any two starts."""
    roles = sorted((each.reads, each.writes) for each in accesses)
    counts = {_partitions(program, each.value) for each in accesses}
    return roles == [(False, True), (True, False)] and len(counts) == 1 and min(counts) > 0


def _origins(aliases: Aliases, values: Iterable[SSAValue]) -> list[Origin]:
    return [origin for value in values for origin in aliases.origins(value)]


def _partitions(program: Program, value: SSAValue) -> int:
    """How many partitions a value spans: 0 in other memory, and -1 if its type does not say."""
    pool = program.pool_like(getattr(value.type, "memory_space", value.type))
    if pool is None or pool.partitions is None:
        return 0
    found = spread(value.type, program.target) if is_memref(value.type) else None
    return -1 if found is None else found.partitions
