"""Chooses the windows of a loop to give up, and to compute again from narrower ones."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from memdialect.shrinking.loops import FusedLoop
from memdialect.shrinking.model import BlockBuffer
from memdialect.shrinking.timing import FusedStep

_MAX_DEPTH = 16
"""The most buffers that are computed again for one window."""

_MAX_CHOICES = 48


class Recomputation(NamedTuple):
    """Some buffers to compute again, with estimates of what that costs and saves."""

    work: int
    saved: int
    buffers: frozenset[BlockBuffer]


_NOTHING = Recomputation(0, 0, frozenset())

_Options = tuple[tuple[Recomputation, ...], ...]
"""For each window of a loop, what could replace it."""


class Recomputations:
    """The choices for the loops of one schedule. Most of those share most of their windows."""

    def __init__(self) -> None:
        self._options: dict[Hashable, tuple[Recomputation, ...]] = {}
        self._choices: dict[_Options, list[Recomputation]] = {(): [_NOTHING]}
        self._of_loop: dict[FusedLoop, list[Recomputation]] = {}

    def of(self, loop: FusedLoop) -> list[Recomputation]:
        """The choices that no other beats, from the least work and the least saved to the most."""
        if loop not in self._of_loop:
            options: _Options = ()
            for buffer, window in loop.windows.items():
                if window.kept:
                    # Only the producers just before a window decide what it can be traded for.
                    producers = min(loop.schedule.first[buffer] - loop.start, _MAX_DEPTH)
                    if (key := (buffer, *window[:3], producers)) not in self._options:
                        self._options[key] = tuple(_instead_of(loop, buffer))
                    options, known = (*options, self._options[key]), self._choices[options]
                    if options not in self._choices:
                        self._choices[options] = _combined(known, options[-1])
            self._of_loop[loop] = self._choices[options][1:]
        return self._of_loop[loop]


def _combined(
    choices: list[Recomputation], options: Sequence[Recomputation]
) -> list[Recomputation]:
    both = [
        Recomputation(a.work + b.work, a.saved + b.saved, a.buffers | b.buffers)
        for a in choices
        for b in options
    ]
    best: list[Recomputation] = []
    for choice in sorted(choices + both, key=lambda each: (each.work, -each.saved)):
        if not best or choice.saved > best[-1].saved:
            best.append(choice)
    return best if len(best) <= _MAX_CHOICES else [*best[:-1:2], best[-1]]


def _instead_of(loop: FusedLoop, kept: BlockBuffer) -> Iterator[Recomputation]:
    """Ever longer chains of producers that could run again, each saving more than the last."""
    window = loop.windows[kept]
    writes = next((each.window for each in loop.accesses[kept] if each.access.writes), None)
    if writes is None:
        return
    # The slices of its producers that are in the window from earlier ticks.
    halo = -(-window.kept // writes.slices.advance)
    rows = -(-window.width // writes.slices.advance)
    chain, producers = [kept], dict[int, FusedStep]()
    best = 0
    for _ in range(_MAX_DEPTH):
        producers |= {m.time: m for m, access, _ in loop.accesses[chain[-1]] if access.writes}
        if any(sum(a.writes for a in m.step.accesses) > 1 for m in producers.values()):
            return
        inputs = (b for m in producers.values() for b in m.step.buffers if b not in chain)
        cut = {buffer: loop.windows[buffer] for buffer in inputs if buffer in loop.windows}
        added = 0
        for buffer, each in cut.items():
            row = buffer.element_count // each.plane * each.advance * buffer.element_bytes
            added += row * (rows if each.transient else halo)
        if (saved := window.bytes_of(kept) - added) > best:
            work = sum(member.step.work for member in producers.values())
            # Nothing is computed for the rows of padding at either end.
            inside = 1 - min(1, window.width / window.plane) / 2
            work = int(work * inside * window.kept / window.advance)
            yield Recomputation(work, saved, frozenset(chain))
            best = saved
        if not (transient := [buffer for buffer, each in cut.items() if each.transient]):
            return
        chain.append(max(transient, key=lambda buffer: cut[buffer].bytes_of(buffer)))
