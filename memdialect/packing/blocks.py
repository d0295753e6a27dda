"""Glues buffers into rectangular blocks, to give the search a smaller problem with the same load.

A stack is a set of buffers with the same lifetime. Where one stack ends and another of the same
total size starts, the second can reuse the bytes of the first, and the two make one block. Gluing
rules out some layouts, so a failure to fit the blocks proves nothing.

A block that holds a pin has one possible offset for each order of its stacks. Stacks are glued only
if they agree on an offset, which also rules out many matches of size that are mere chance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from random import Random

from memdialect.packing.arena import PackingArena
from memdialect.packing.budget import Budget
from memdialect.packing.model import Buffer

_LARGEST_GROUP_TO_DIVIDE = 6
_MOST_ORDERS = 64

_Parts = tuple[tuple[int, int], ...]
"""Each buffer of a block, and its offset within the block."""


@dataclass(frozen=True, eq=False)
class _Block:
    first: int
    last: int
    size: int
    parts: _Parts
    pinned: dict[int, _Parts] | None = None
    """If it holds a pin: the offsets that it can have, and the parts at each."""

    def parts_at(self, offset: int) -> _Parts:
        return self.parts if self.pinned is None else self.pinned[offset]


_Stack = tuple[_Block, ...]


class Blocks:
    """An arena whose buffers are blocks, and the mapping back to the original buffers.

    The more pairs of stacks meet at one time, the likelier it is that two have the same size by
    chance. So the times with fewest pairs go first, and those with over `most_pairs` are left.
    Blocks that hold pins lie within `capacity`, and the share `doubt` of their matches is left too.
    """

    def __init__(
        self,
        arena: PackingArena,
        budget: Budget,
        random: Random,
        most_pairs: int,
        capacity: int,
        doubt: float,
    ) -> None:
        self._original = arena
        self._capacity = capacity
        self._doubt = doubt
        self._pins = arena.pinned
        self._budget = budget
        self._random = random
        self._born: list[list[_Block]] = [[] for _ in range(arena.section_count + 1)]
        self._dying: list[list[_Block]] = [[] for _ in range(arena.section_count + 1)]
        self._pairs_at: dict[int, int] = {}
        """The times that may have something to glue, and how many pairs it takes to see it."""
        loose: list[int] = []
        for index, spans in enumerate(arena.spans):
            if arena.is_rectangle(index, pinned_too=True):
                parts = ((index, 0),)
                pinned = {arena.pins[index]: parts} if index in arena.pins else None
                self._add(_Block(*spans[0], arena.padded[index], parts, pinned))
            else:
                loose.append(index)

        pairs = 1
        while pairs <= most_pairs:
            times = [time for time, needed in self._pairs_at.items() if needed <= pairs]
            random.shuffle(times)
            budget.spend(len(times) + len(self._pairs_at) // 16)
            glued = sum(self._glue(time, pairs) for time in times)
            pairs = max(pairs // 4, 1) if glued else 2 * pairs

        blocks = [block for born in self._born for block in born]
        self._blocks = blocks + [_Block(0, 0, 0, ((index, 0),)) for index in loose]
        buffers = [
            Buffer(
                "",
                max(
                    within + arena.sizes[index]
                    for parts in (block.pinned or {0: block.parts}).values()
                    for index, within in parts
                ),
                ((block.first, block.last),),
                alignment=arena.grain,
            )
            for block in blocks
        ]
        buffers += map(arena.in_sections, loose)
        choices = {at: sorted(block.pinned) for at, block in enumerate(blocks) if block.pinned}
        self.arena = PackingArena(buffers, arena.pool).with_choices(choices)
        """None if the blocks that hold pins collide."""

    def expand(self, block_offsets: list[int]) -> list[int]:
        """The offsets of the original buffers."""
        offsets = [0] * self._original.count
        for block, base in zip(self._blocks, block_offsets, strict=True):
            for index, within in block.parts_at(base):
                offsets[index] = base + within
        return offsets

    def _add(self, block: _Block) -> None:
        self._born[block.first].append(block)
        self._dying[block.last].append(block)
        self._pairs_at[block.first] = self._pairs_at[block.last] = 1

    def _glue(self, time: int, most_pairs: int) -> bool:
        """Join a stack that dies at `time` to one of the same size that is born then."""
        earlier, later = _grouped(self._dying[time]), _grouped(self._born[time])
        self._budget.spend(5)
        if (whole_pairs := len(earlier) * len(later)) > most_pairs:
            self._pairs_at[time] = whole_pairs
            return False
        # Dividing a group multiplies the chances of a false match.
        all_pairs = _count_stacks(earlier) * _count_stacks(later)
        divide = all_pairs <= most_pairs
        befores, afters = list(_stacks(earlier, divide)), list(_stacks(later, divide))
        self._budget.spend(2 * (len(befores) + len(afters)))
        self._random.shuffle(befores)
        self._random.shuffle(afters)
        of_size = {_size(stack): stack for stack in afters}
        for before in befores:
            after = of_size.get(_size(before))
            if after and (joined := self._join(before, after)):
                for block in before + after:
                    self._born[block.first].remove(block)
                    self._dying[block.last].remove(block)
                self._add(joined)
                self._pairs_at[time] = 1
                return True
        if divide:
            del self._pairs_at[time]
        else:
            self._pairs_at[time] = all_pairs
        return False

    def _join(self, before: _Stack, after: _Stack) -> _Block | None:
        """One block of two stacks, unless their pins disagree or leave it no room."""
        first, last, size = before[0].first, after[0].last, _size(before)
        earlier, later = tuple(_parts_of(before)), tuple(_parts_of(after))
        left, right = self._orders(before), self._orders(after)
        if left is None and right is None:
            return _Block(first, last, size, earlier + later)
        if self._doubt and self._random.random() < self._doubt:
            return None
        left = dict.fromkeys(right or (), earlier) if left is None else left
        right = dict.fromkeys(left, later) if right is None else right
        others = set(self._pins.live_in([(first, last)])).difference(dict(earlier + later))
        taken = [self._pins.extents[index] for index in others]
        self._budget.spend(10 + len(left) * (1 + len(taken) // 4))
        pinned = {
            base: parts + right[base]
            for base, parts in left.items()
            if base in right and all(high <= base or base + size <= low for low, high in taken)
        }
        return _Block(first, last, size, earlier + later, pinned) if pinned else None

    def _orders(self, stack: _Stack) -> dict[int, _Parts] | None:
        """If a stack holds a pin: the offsets that it can have, and its parts at each."""
        pinned = [block for block in stack if block.pinned is not None]
        if not pinned:
            return None
        size, ceiling = _size(stack), self._capacity + self._original.grain
        # Grow the stack from a pinned block, up or down, until it has them all.
        seed = min(pinned, key=lambda block: len(block.pinned or ()))
        grown = {(frozenset([seed]), low): ((seed, low),) for low in seed.pinned or ()}
        for _ in stack[1:]:
            larger: dict[tuple[frozenset[_Block], int], tuple[tuple[_Block, int], ...]] = {}
            for (used, low), placed in islice(grown.items(), _MOST_ORDERS):
                high = low + sum(block.size for block in used)
                for block in (block for block in stack if block not in used):
                    for at in (low - block.size, high):
                        if block.pinned is None or at in block.pinned:
                            larger[used | {block}, min(at, low)] = (*placed, (block, at))
                self._budget.spend(3 * len(stack))
            grown = {key: v for key, v in larger.items() if key[1] >= 0}
        return {
            low: tuple(
                (index, at - low + within)
                for block, at in placed
                for index, within in block.parts_at(at)
            )
            for (_, low), placed in grown.items()
            if low + size < ceiling
        }


def _grouped(blocks: list[_Block]) -> list[list[_Block]]:
    groups: dict[tuple[int, int], list[_Block]] = {}
    for block in blocks:
        groups.setdefault((block.first, block.last), []).append(block)
    return list(groups.values())


def _count_stacks(groups: list[list[_Block]]) -> int:
    return sum(2 ** min(len(group), _LARGEST_GROUP_TO_DIVIDE) - 1 for group in groups)


def _stacks(groups: list[list[_Block]], divide: bool) -> Iterator[_Stack]:
    for group in groups:
        yield tuple(group)
        if divide:
            small = len(group) <= _LARGEST_GROUP_TO_DIVIDE
            counts = range(1, len(group)) if small else (1, 2, len(group) - 1)
            for count in counts:
                yield from combinations(group, count)


def _size(stack: _Stack) -> int:
    return sum(block.size for block in stack)


def _parts_of(stack: _Stack) -> Iterator[tuple[int, int]]:
    base = 0
    for block in stack:
        yield from ((index, base + within) for index, within in block.parts)
        base += block.size
