"""
Orders storage of dynamic size within an arena that is sized at run time.

The layout is found for nominal sizes, and kept as an order: each storage lies above those of its
conflicts that came out lower. That is safe for any sizes, and as tight whenever they keep their
proportions.
"""

from collections.abc import Sequence
from typing import NamedTuple

from memdialect.analysis.frames.dynamic_sizes import nominal_size
from memdialect.analysis.program import Program
from memdialect.dialect import AllocOp
from memdialect.packing import Buffer, pack
from memdialect.support.bitsets import union
from memdialect.support.intervals import Lifetime, conflicting_pairs


class Stacked(NamedTuple):
    """The place of a storage: at or above the offset `floor`, and above the storage in `above`."""

    storage: AllocOp
    floor: int
    above: list[AllocOp]


def stack_up(
    program: Program,
    dynamic: dict[AllocOp, Lifetime],
    fixed: Sequence[tuple[int, Lifetime]],
    algorithm: str,
) -> list[Stacked]:
    """Stack `dynamic`, lowest first, over the `fixed` ranges, given by their ends and lifetimes."""
    storages = list(dynamic)
    buffers = [
        Buffer(str(number), nominal_size(program, storage.size), dynamic[storage])
        for number, storage in enumerate(storages)
    ]
    placements = pack(buffers, algorithm=algorithm, effort=1).placements
    order = sorted(range(len(storages)), key=lambda number: placements[str(number)].offset)
    conflicts = conflicting_pairs([*dynamic.values(), *(lifetime for _, lifetime in fixed)])
    below: dict[int, int] = {}
    """For each storage, a bit for all that are under it, directly or not."""
    stacked: list[Stacked] = []
    for number in order:
        lower = sorted(other for other in conflicts[number] if other in below)
        implied = union(below[other] for other in lower)
        below[number] = implied | sum(1 << other for other in lower)
        ends = (
            fixed[other - len(storages)][0] for other in conflicts[number] if other >= len(storages)
        )
        direct = [storages[other] for other in lower if not implied >> other & 1]
        stacked.append(Stacked(storages[number], max(ends, default=0), direct))
    return stacked
