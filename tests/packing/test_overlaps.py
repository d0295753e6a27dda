"""Packing with pairs that may overlap at a shift."""

from itertools import combinations
from random import Random

import pytest

from memdialect.packing import Buffer, DoesNotFit, Pool, pack
from memdialect.packing.overlap_stacks import Overlap
from memdialect.packing.overlaps import pack_overlapping
from memdialect.support.intervals import intersect
from memdialect.support.shifts import Shifts


def buffer(name, size, start, end, alignment=1):
    return Buffer(name, size, ((start, end),), alignment=alignment, pools=("p",))


CHAIN = [buffer("a", 5900, 0, 2), buffer("b", 3000, 1, 4), buffer("c", 1800, 3, 5)]
LINKS = [Overlap("a", "b", Shifts(high=-100)), Overlap("b", "c", Shifts(high=257))]


def test_a_pair_overlaps_to_leave_room_for_a_third_buffer():
    layout = pack_overlapping([*CHAIN, buffer("window", 3000, 3, 4)], [Pool("p")], LINKS, pack)
    assert layout.heights == {"p": 6000}


def test_a_pool_that_is_too_small_is_told_the_least_that_it_lacks():
    with pytest.raises(DoesNotFit) as error:
        pack_overlapping(CHAIN, [Pool("p", capacity=5950)], LINKS, pack)
    assert error.value.shortfalls == {"p": 50}


@pytest.mark.parametrize("seed", range(10))
def test_random_chains_overlap_only_as_allowed(seed):
    random = Random(seed)
    buffers = [
        buffer(
            f"{kind}{n}", random.randint(1, most), 2 * n + lead, 2 * n + 3, random.choice([1, 4])
        )
        for n in range(5)
        for kind, most, lead in (("table", 400, 0), ("window", 100, 2))
    ]
    ends = [random.randint(-60, 20) for _ in range(4)]
    allowed = {
        (f"table{n}", f"table{n + 1}"): Shifts(high=end) if random.random() < 0.7 else Shifts(-end)
        for n, end in enumerate(ends)
    }
    pools = [Pool("p", reserved=((0, 8),) * (seed % 2))]
    layout = pack_overlapping(buffers, pools, [Overlap(*k, v) for k, v in allowed.items()], pack)
    at = {name: place.offset for name, place in layout.placements.items()}
    assert all(at[b.name] % b.alignment == 0 and at[b.name] >= 8 * (seed % 2) for b in buffers)
    for old, new in combinations(buffers, 2):
        shift = at[new.name] - at[old.name]
        if intersect(old.lifetime, new.lifetime) and -new.size < shift < old.size:
            assert allowed[old.name, new.name].allows(shift)
    assert layout.heights["p"] == max(at[b.name] + b.size for b in buffers)
    assert layout.heights["p"] <= pack(buffers, pools).heights["p"]
