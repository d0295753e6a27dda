"""Algorithms by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from memdialect.packing import auto, greedy
from memdialect.packing.budget import Budget
from memdialect.packing.incumbent import Incumbent
from memdialect.packing.model import Buffer, InvalidLayout, InvalidProblem, Pool

Algorithm = Callable[[Sequence[Buffer], Pool], Mapping[str, int]]
"""Takes the buffers of one pool, none of size zero, and returns an offset for each name."""


class Method(NamedTuple):
    """An algorithm, as the planner calls it."""

    improve: Callable[[Incumbent, Budget], None]
    searches: bool = False
    """Whether more work can give a better layout."""
    reuses: bool = True
    """Whether buffers may share bytes at all."""


_METHODS = {
    "auto": Method(auto.auto, searches=True),
    "bump": Method(greedy.bump, reuses=False),
    "greedy-by-size": Method(greedy.greedy_by_size),
    "greedy-by-conflicts": Method(greedy.greedy_by_conflicts),
    "hill-climb": Method(greedy.hill_climb, searches=True),
    "skyline": Method(auto.skyline),
    "search": Method(auto.search, searches=True),
}


def algorithm_names() -> tuple[str, ...]:
    """The names that `pack` accepts, the default first."""
    return tuple(_METHODS)


def register_algorithm(name: str, algorithm: Algorithm) -> None:
    """Make `algorithm` available by a new name. Its layouts are validated like any other."""
    if name in _METHODS:
        raise ValueError(f"an algorithm named {name!r} is already registered")

    def improve(best: Incumbent, budget: Budget) -> None:
        names = [buffer.name for buffer in best.arena.buffers]
        present = frozenset(names)
        buffers = [replace(b, conflicts=b.conflicts & present) for b in best.arena.buffers]
        offsets = algorithm(buffers, best.arena.pool)
        if missing := [each for each in names if each not in offsets]:
            raise InvalidLayout(f"algorithm {name!r} gave {missing[0]!r} no offset", missing)
        best.offer([int(offsets[each]) for each in names])

    _METHODS[name] = Method(improve)


def method_named(name: str) -> Method:
    if name not in _METHODS:
        raise InvalidProblem(f"unknown algorithm {name!r}; choose from {', '.join(_METHODS)}")
    return _METHODS[name]
