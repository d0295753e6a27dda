"""Liveness analysis: the steps at which the contents of each buffer matter."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import AliasRoot, Origin, OriginKind, Phi, with_lenders
from memdialect.analysis.liveness.flow import Flow
from memdialect.support.bitsets import UnionOverBits, bits
from memdialect.support.intervals import Interval, Lifetime, unite

_ALWAYS_LIVE = (OriginKind.GLOBAL, OriginKind.FOREIGN)


class Liveness:
    """
    A buffer is live at a step that accesses it, and wherever it is both *started* (accessed on some
    path since its allocation) and *needed* (a value that may alias it is accessed later).

    The dataflow tracks alias roots, not origins, so that what a loop carries to its next iteration
    stays apart from what that iteration allocates anew. `also_used` names values that are
    needed at ops which do not access them.
    """

    def __init__(self, flow: Flow, also_used: Iterable[tuple[Operation, SSAValue]] = ()) -> None:
        self.flow = flow
        self._graph = graph = flow.aliases.phi_graph
        self.numbering = graph.numbering
        self._kept: dict[Origin, list[Interval]] = {}

        steps = flow.steps
        self._used = [self._mask(step.used) if step.used else 0 for step in steps]
        for op, value in also_used:
            self._used[flow.span(op)[0]] |= self._mask(flow.aliases.alias_roots(value))
        self.moves = {
            number: [(self._mask((phi,)), self._mask(sources)) for phi, sources in step.moves]
            for number, step in enumerate(steps)
            if step.moves
        }
        """By step, the masks of each phi that takes a value there and of that value's roots."""
        origins_of_bit = self._expand_indirect()
        self._indirect = self.numbering.mask(self.numbering.items[bit] for bit in origins_of_bit)
        """The alias roots that stand for other origins: phis, and buffers in lent storage."""
        self._origins_of_indirect = UnionOverBits(origins_of_bit)
        self._allocated = [self._known_mask(s.allocated) if s.allocated else 0 for s in steps]
        self._has_cycle = any(s <= n for n, step in enumerate(steps) for s in step.successors)
        self._needed = self._solve_needed()

    def lifetime(self, origin: Origin) -> Lifetime:
        lifetime = self._lifetimes.get(origin, ())
        return unite((*lifetime, *self._kept[origin])) if origin in self._kept else lifetime

    def keep_live(self, op: Operation, origins: Iterable[Origin]) -> None:
        """Count `origins` as live throughout `op`, since other threads may be anywhere in it."""
        first, last = self.flow.span(op)
        for origin in origins:
            self._kept.setdefault(origin, []).append((first, last + 1))

    def is_kept_live(self, origin: Origin) -> bool:
        return origin in self._kept

    def is_needed_after(self, op: Operation, origin: Origin) -> bool:
        """Whether what `origin` holds once `op` is done may be accessed later."""
        return self.numbering.has(self._origins(self.needed_after(op)), origin)

    def is_accessed_before(self, op: Operation, origin: Origin) -> bool:
        """Whether `origin` may have been accessed between its allocation and `op`."""
        return self.numbering.has(self._started[self.flow.span(op)[0]], origin)

    def needed_after(self, op: Operation) -> int:
        """The mask of the alias roots through which memory may be accessed once `op` is done."""
        return self.needed_after_step(self.flow.span(op)[1])

    def needed_before(self, op: Operation) -> int:
        return self._needed[self.flow.span(op)[0]]

    def needed_after_step(self, step: int) -> int:
        return self._needed_after(step, self._needed)

    def carriers(self, origin: Origin) -> list[Phi]:
        """The loop-carried phis that may still need an earlier allocation when `origin` is made."""
        if not self._has_cycle or not (phis := self._graph.reached_by(origin)):
            return []
        needed = self.needed_after_step(self.flow.span(origin.op)[0])
        if origin.kind is OriginKind.RETURNED:
            # A callee allocates while it may still read its arguments.
            needed |= self.needed_before(origin.op)
        return list(self._graph.as_phis(needed & phis))

    def active_range(self, origin: Origin) -> Interval | None:
        """From the first step that accesses `origin` to the last that needs it."""
        bit = self.numbering.bit.get(origin, -1)
        starts, ends = self._active_ends
        return (starts[bit], ends[bit] + 1) if bit in starts and bit in ends else None

    @cached_property
    def _active_ends(self) -> tuple[dict[int, int], dict[int, int]]:
        steps = range(len(self._used))
        return (
            _first_seen((n, self._started[n] | self._accessed(n)) for n in steps),
            _first_seen((n, self._origins(self._needed[n])) for n in reversed(steps)),
        )

    def _mask(self, alias_roots: Iterable[AliasRoot]) -> int:
        return self.numbering.mask(
            [root for root in alias_roots if isinstance(root, Phi) or root.kind not in _ALWAYS_LIVE]
        )

    def _known_mask(self, origins: Iterable[Origin]) -> int:
        return self._mask(origin for origin in origins if origin in self.numbering.bit)

    def _expand_indirect(self) -> dict[int, int]:
        graph = self._graph
        in_lent_storage = graph.merged_where(lambda origin: origin.within)
        tracked = self._mask(graph.merged_origins)
        origins_of_bit: dict[int, int] = {}
        # The list grows while it is read, as lenders get their bits.
        for bit, root in enumerate(self.numbering.items):
            if isinstance(root, Phi):
                origins_of_bit[bit] = root.origins.mask & tracked
                if tenants := graph.as_origins(root.origins.mask & in_lent_storage):
                    origins_of_bit[bit] |= self._mask(with_lenders(tenants))
            elif root.within:
                origins_of_bit[bit] = self._mask(with_lenders((root,)))
        return origins_of_bit

    def _origins(self, alias_roots: int) -> int:
        if not (indirect := alias_roots & self._indirect):
            return alias_roots
        return alias_roots ^ indirect | self._origins_of_indirect(indirect)

    def _accessed(self, step: int) -> int:
        return self._origins(self._used[step])

    def _needed_after(self, step: int, needed: Sequence[int]) -> int:
        successors = self.flow.steps[step].successors
        mask = needed[successors[0]] if successors else 0
        for successor in successors[1:]:
            mask |= needed[successor]
        return mask

    def _solve_needed(self) -> list[int]:
        needed = [0] * len(self._used)
        lenders = {
            number: self._mask(root for origin in step.allocated for root in origin.within)
            for number, step in enumerate(self.flow.steps)
            if step.allocated and any(origin.within for origin in step.allocated)
        }
        changed = True
        while changed:
            changed = False
            for number in reversed(range(len(needed))):
                after = mask = self._needed_after(number, needed)
                if moves := self.moves.get(number):
                    for target, _ in moves:
                        mask ^= mask & target
                    for target, sources in moves:
                        if after & target:
                            mask |= sources
                if used := self._used[number]:
                    mask |= used
                if mask & (allocated := self._allocated[number]):
                    mask |= lenders.get(number, 0)
                    # Negating a long integer, as in `& ~allocated`, costs several times as much.
                    mask ^= mask & allocated
                changed |= self._has_cycle and mask != needed[number]
                needed[number] = mask
        return needed

    @cached_property
    def _started(self) -> list[int]:
        started = [0] * len(self._used)
        changed = True
        while changed:
            changed = False
            for number, step in enumerate(self.flow.steps):
                mask = started[number]
                if mask & (allocated := self._allocated[number]):
                    # An earlier allocation that a loop still carries stays started.
                    mask &= ~allocated | self._origins(self._needed[number])
                if self._used[number]:
                    mask |= self._accessed(number)
                for successor in step.successors:
                    united = started[successor] | mask if started[successor] else mask
                    changed |= successor <= number and united != started[successor]
                    started[successor] = united
        return started

    @cached_property
    def _lifetimes(self) -> dict[AliasRoot, Lifetime]:
        intervals: dict[int, list[Interval]] = {}
        start: dict[int, int] = {}
        previous = 0
        count = len(self._used)
        for number in range(count + 1):
            live = 0
            if number < count:
                live = self._origins(self._needed[number]) & self._started[number]
                live |= self._accessed(number)
            for bit in bits(live ^ previous):
                if bit in start:
                    intervals.setdefault(bit, []).append((start.pop(bit), number))
                else:
                    start[bit] = number
            previous = live
        return {self.numbering.items[bit]: tuple(found) for bit, found in intervals.items()}


def _first_seen(masks: Iterable[tuple[int, int]]) -> dict[int, int]:
    """For each bit, the first of some steps whose mask has it."""
    found: dict[int, int] = {}
    seen = 0
    for step, mask in masks:
        if (united := seen | mask) != seen:
            found |= dict.fromkeys(bits(united ^ seen), step)
            seen = united
    return found
