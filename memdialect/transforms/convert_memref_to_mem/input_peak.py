"""The worst-case peak of the heap in the input, by its own allocs and deallocs."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, Operation, Region, SSAValue

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.allocations import space_of
from memdialect.analysis.frames.dynamic_sizes import SCALES, estimate
from memdialect.analysis.frames.frames import Frames, Storage
from memdialect.analysis.frames.live_sets import Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.program import Program
from memdialect.dialect import LendOp
from memdialect.dialect.attributes import INPUT_PEAKS, set_bytes_by_space
from memdialect.ir.cfg import block_order, successors
from memdialect.ir.inherent import stated_alignment
from memdialect.support.intervals import intersect, unite
from memdialect.targets import Control


class InputPeak(NamedTuple):
    """By memory space. Each block counts its alignment too."""

    peak: Counter[str]
    total: Counter[str]
    """The sum of all allocations, which no layout of them exceeds."""
    early_peak: Counter[str] | None
    """If the function frees an argument, the peak until then."""


def input_peaks(program: Program, scale: int) -> dict[Function, InputPeak]:
    """For the functions that have an arena of their own."""
    peaks: dict[Function, InputPeak] = {}
    for function in program.functions:
        walk = _Walk(program, function, scale, peaks)
        peaks[function] = InputPeak(walk.peak, walk.total, walk.early_peak)
    return {function: each for function, each in peaks.items() if not function.is_internal}


class _Walk:
    """
    An abstract run of the heap that visits each region once. Where it cannot tell what a dealloc
    frees it underestimates, which only makes the limit on the plan stricter.
    """

    def __init__(
        self,
        program: Program,
        function: Function,
        scale: int,
        callees: Mapping[Function, InputPeak],
    ) -> None:
        self.peak, self.total = Counter[str](), Counter[str]()
        self.early_peak: Counter[str] | None = None
        self._program, self._scale, self._callees = program, scale, callees
        self._aliases = program.memory(function).aliases
        self._arguments = self._aliases.mask_of(OriginKind.ARGUMENT)
        self._level = Counter[str]()
        self._held: dict[Origin, int] = {}
        self._changes: list[tuple[Origin, int]] = []
        self._outer_peaks: list[Counter[str]] = []
        self._frees: dict[Operation, list[SSAValue]] = {}
        for op, value in self._aliases.frees:
            self._frees.setdefault(op, []).append(value)
        self._region(function.body)

    def _region(self, region: Region) -> None:
        entered_with: dict[Block, dict[Origin, int]] = {}
        for block in block_order(region):
            if (held := entered_with.pop(block, None)) is not None:
                self._restore(held)
            self._block(block)
            for successor in successors(block):
                # Of the paths into a block, the one that holds the most.
                rival = entered_with.get(successor)
                if rival is None or sum(rival.values()) < self._level.total():
                    entered_with[successor] = dict(self._held)

    def _restore(self, held: Mapping[Origin, int]) -> None:
        for origin in [each for each in self._held if each not in held]:
            self._change(origin, -self._held[origin])
        for origin in [each for each in held if each not in self._held]:
            self._change(origin, held[origin])

    def _block(self, block: Block) -> None:
        may_run = self._program.graph.may_run
        for op in self._aliases.relevant_ops.get(block, ()):
            callees = [*filter(None, map(self._callees.get, may_run.get(op, ())))]
            for callee in callees:
                early = callee.early_peak if op in self._frees else None
                self.peak |= self._level + (callee.peak if early is None else early)
                self.total += callee.total
            if op.regions:
                self._enter(op)
            if callees and op in self._frees:
                self._free(op)
                for callee in callees:
                    self.peak |= self._level + callee.peak
            for origin in self._aliases.allocations.get(op, ()):
                if origin.kind in (OriginKind.HEAP, OriginKind.RETURNED, OriginKind.STORAGE):
                    self._allocate(origin)
            if not callees:
                self._free(op)

    def _free(self, op: Operation) -> None:
        for value in self._frees.get(op, ()):
            origins = self._aliases.origin_set(value)
            fewer, more = sorted((origins, self._held), key=len)
            if held := [each for each in fewer if each in more]:
                largest = max(held, key=self._held.__getitem__)
                self._change(largest, -self._held[largest])
            elif self.early_peak is None and origins.mask & self._arguments:
                self.early_peak = self.peak.copy()
                for peak in self._outer_peaks:
                    self.early_peak |= peak

    def _enter(self, op: Operation) -> None:
        control = self._program.table.of(op).control
        if control is Control.BRANCH and len(op.regions) > 1:
            return self._branch(op)
        self._outer_peaks.append(self.peak)
        level, self.peak = self._level.copy(), Counter[str]()
        for region in op.regions:
            self._region(region)
        if control in (Control.LOOP, Control.WHILE):
            # What one iteration leaves behind is there during the next.
            self.peak += self._level - level
        self.peak |= self._outer_peaks.pop()

    def _branch(self, op: Operation) -> None:
        outcomes: list[Counter[Origin]] = []
        for region in op.regions:
            start = len(self._changes)
            self._region(region)
            outcomes.append(outcome := Counter[Origin]())
            for origin, size in self._changes[start:][::-1]:
                outcome[origin] += size
                self._change(origin, -size)
            del self._changes[start:]
        # What any branch frees is gone, and what the greediest one allocates is there.
        for origin in dict.fromkeys(origin for outcome in outcomes for origin in -outcome):
            self._change(origin, -self._held[origin])
        for origin, size in max(
            (+outcome for outcome in outcomes), key=Counter[Origin].total
        ).items():
            self._change(origin, size)

    def _allocate(self, origin: Origin) -> None:
        asked = (stated_alignment(each.op) or 1 for each in (origin, *origin.fresh))
        size = estimate(self._program, origin, self._scale)
        size += max(self._program.sizes.layout.malloc_alignment, *asked)
        self._change(origin, size)
        space = space_of(origin)
        self.total[space] += 0 if origin.kind is OriginKind.RETURNED else size
        self.peak[space] = max(self.peak[space], self._level[space])

    def _change(self, origin: Origin, size: int) -> None:
        self._changes.append((origin, size))
        self._level[space_of(origin)] += size
        if size > 0:
            self._held[origin] = size
        else:
            del self._held[origin]


Peaks: TypeAlias = dict[int, dict[str, Mapping[str, int]]]
"""By scale, by the name of a function and by memory space."""


def record_input_peaks(program: Program) -> Peaks:
    """Note the peaks that the plan must not exceed, before the deallocs that define them go."""
    peaks: Peaks = {}
    is_static = all(
        estimate(program, origin, SCALES[0]) == estimate(program, origin, SCALES[-1])
        for origin in program.origins(OriginKind.HEAP, OriginKind.STORAGE)
    )
    for name, scale in zip(INPUT_PEAKS, SCALES[:1] if is_static else SCALES, strict=False):
        found = input_peaks(program, scale)
        peaks[scale] = {function.name: each.peak for function, each in found.items()}
        for function, (peak, total, _) in found.items():
            if lower := {space: size for space, size in peak.items() if size < total[space]}:
                set_bytes_by_space(function.op, name, lower)
    return peaks


def storage_above_peak(program: Program, peaks: Peaks, *, any_consumed: bool) -> set[Operation]:
    """The storage that is live at a peak higher than the input's, or across a recursive call."""
    frames = program.get(Frames)
    if any_consumed or any(
        frame.unplanned or not all(n.in_parent_arena for n in frame.nested) for frame in frames.all
    ):
        # Its arenas may be split, and then no callee shares its caller's.
        frames = Frames(program, splice=False)
    found: set[Operation] = set()
    pending = [
        live
        for usage, by_name in ((PeakUsage(frames, scale), each) for scale, each in peaks.items())
        for function in program.functions
        for space, size in by_name.get(function.name, {}).items()
        if (live := usage.live(frames.of_function(function), Memory(space))).size > size
    ]
    for item in (item for peak in pending for item in peak.items):
        found.add(item.op)
        pending += [item.inner] if item.inner else []
    for frame in (frame for frame in frames.all if frame.function.is_recursive):
        calls = unite(
            span for n in frame.nested if n.frame.function.is_recursive for span in n.lifetime
        )
        found.update(
            each.op
            for each in frame.storages
            if intersect(each.lifetime, calls) and not _is_lent(each)
        )
    return found


def _is_lent(storage: Storage) -> bool:
    return any(
        isinstance(use.operation, LendOp) for each in storage.tenants for use in each.value.uses
    )
