"""
The schedule of the slices in a fused loop, and the window of each buffer that it keeps live.

A loop counts ticks. Each of its members runs slice `r` at tick `period * r + delay`, and those that
share a tick keep their order. A producer that feeds a stride of two has half its consumer's period;
one that feeds a halo has a smaller delay. Ticks are finer than needed until the loop is emitted.
"""

from collections.abc import Iterator, Sequence
from math import gcd, lcm, prod
from typing import NamedTuple

from memdialect.shrinking.model import BlockBuffer, ScheduleStep, SliceWindow, StepAccess
from memdialect.support.units import align_up


class Slicing(NamedTuple):
    """
    How a loop nest is cut: slice `r` is `size` iterations of a dimension from `start + stride * r`.

    Slices that overlap compute some iterations again. Those outside the nest are skipped.
    """

    dimension: int
    slices: int
    stride: int = 1
    size: int = 1
    start: int = 0

    def window(self, access: StepAccess) -> SliceWindow | None:
        """What each slice touches."""
        unit = access.slice_windows.get(self.dimension)
        if unit is None or (self.stride, self.size, self.start) == (1, 1, 0):
            return unit
        low, high = unit.low + unit.advance * self.start, unit.high + unit.advance * self.start
        high += unit.advance * (self.size - 1)
        return SliceWindow(unit.plane, unit.advance * self.stride, low, high, unit.first_plane)


class FusedStep(NamedTuple):
    """A member of a fused loop: a step that runs slice by slice."""

    step: ScheduleStep
    time: int
    """Its position in the block's schedule."""
    slicing: Slicing
    period: int
    delay: int
    recomputes: bool = False
    """Each slice computes all that its consumers read at that tick."""

    @property
    def cadence(self) -> tuple[int, int, int]:
        """Equal for members that run at the same ticks."""
        return self.period, self.delay, self.slicing.slices

    @property
    def is_exact(self) -> bool:
        """Whether no slice reaches outside its loop nest."""
        dimension, slices, stride, size, start = self.slicing
        extent = self.step.loop_nest.extents[dimension]
        return start >= 0 and start + stride * (slices - 1) + size <= extent

    @property
    def is_call(self) -> bool:
        return bool(self.step.loop_nest.structure.behaviour.slice_function)

    @property
    def last_tick(self) -> int:
        return self.period * (self.slicing.slices - 1) + self.delay

    def accesses(self) -> Iterator["FusedAccess"]:
        for access in self.step.accesses:
            slices = self.slicing.window(access)
            window = slices and MovingWindow(slices, self.period, self.delay)
            yield FusedAccess(self, access, window)


class MovingWindow(NamedTuple):
    """The elements that each slice of an access touches, and the ticks at which the slices run."""

    slices: SliceWindow
    period: int
    delay: int

    def period_of(self, other: SliceWindow) -> int | None:
        """The period at which the slices of another access keep pace with these."""
        period, rest = divmod(self.period * other.advance, self.slices.advance)
        return None if rest or other.plane != self.slices.plane else period

    def delay_of(self, other: SliceWindow, period: int, element: int) -> int:
        """The last start at which `element` of each other slice comes no later than these do."""
        lead = (self.slices.high - element) // gcd(other.advance, self.slices.advance)
        return self.delay - gcd(period, self.period) * lead


class FusedAccess(NamedTuple):
    """One access of a member of a fused loop."""

    member: FusedStep
    access: StepAccess
    window: MovingWindow | None
    """None if any slice may access any element."""


class BufferWindow(NamedTuple):
    """
    The part of a buffer that a loop keeps: `width` elements of each plane.

    Time is cut into epochs, each ending with a tick `epoch * n + phase`. At that point the window
    moves on by `advance` elements. During epoch 0 it starts at element `origin`.
    """

    plane: int
    width: int
    advance: int
    epoch: int
    phase: int
    origin: int
    transient: bool
    """Nothing in it is needed after the tick that wrote it."""
    slots: int
    """If not zero, a ring buffer of that many rows of `advance` elements. Nothing is copied."""

    @property
    def kept(self) -> int:
        """How many elements of each plane are copied down as an epoch ends."""
        return 0 if self.slots or self.transient else max(0, self.width - self.advance)

    def bytes_of(self, buffer: BlockBuffer) -> int:
        """The size of `buffer` once it is cut down to this window."""
        elements = buffer.element_count // self.plane * self.width
        return align_up(elements * buffer.element_bytes, buffer.alignment)

    def shape_of(self, buffer: BlockBuffer) -> tuple[int, ...]:
        """The shape of what is left of `buffer`, in whole rows if they divide the window."""
        shape = buffer.shape or ()
        if self.width == self.plane:
            return shape
        axis = max(axis for axis in range(len(shape)) if prod(shape[axis:]) == self.plane)
        rows, rest = divmod(self.width, prod(shape[axis + 1 :]))
        return (*shape[:axis], self.width) if rest else (*shape[:axis], rows, *shape[axis + 1 :])

    def place(self, member: FusedStep, access: StepAccess) -> "WindowPlace":
        """Where the slices of an access lie in it."""
        view, slices = access.view, member.slicing.window(access)
        assert view is not None
        if access.is_scratch:
            return WindowPlace(view.offset, view.strides, 1, 0, 0)
        assert slices is not None
        per_epoch = self.epoch // member.period
        # The first slice of epoch 0, and where that one starts.
        first = (self.phase - member.delay) // member.period - per_epoch + 1
        start = slices.low + slices.advance * first - self.origin
        slots, lead = per_epoch, -first
        if self.slots:
            slots, lead = self.slots, start // self.advance - first
            start %= self.advance
        # An operand starts before the first element that it touches, by its padding.
        unit = access.slice_windows[member.slicing.dimension]
        start += view.offset - unit.first_plane * self.plane - unit.low
        strides = tuple(s if s % self.plane else s // self.plane * self.width for s in view.strides)
        offset = unit.first_plane * self.width + start
        return WindowPlace(offset, strides, slots, lead % slots, slices.advance)


class WindowPlace(NamedTuple):
    """The operand of slice `r` starts at `offset + (r + lead) % slots * advance` in its window."""

    offset: int
    strides: tuple[int, ...]
    slots: int
    lead: int
    advance: int


def narrowest_window(accesses: Sequence[FusedAccess]) -> BufferWindow | None:
    """The least window that serves all accesses of a buffer, if it saves anything."""
    member, access, _ = accesses[0]
    if len(accesses) == 1 and access.is_scratch and access.view is not None:
        # It stays whole, but is live only while one slice runs.
        size = access.buffer.element_count
        return BufferWindow(size, size, size, member.period, member.delay, 0, True, 0)
    windows: list[MovingWindow] = []
    for _, _, window in accesses:
        if window is None or (windows and windows[0].period_of(window.slices) != window.period):
            return None
        if window not in windows:
            windows.append(window)
    first = windows[0]
    epoch = lcm(*(window.period for window in windows))
    advance = first.slices.advance * (epoch // first.period)

    def bounds(phase: int) -> tuple[int, int, int]:
        lows: list[int] = []
        highs: list[int] = []
        for slices, period, delay in windows:
            last_slice = (phase - delay) // period
            lows.append(slices.low + slices.advance * (last_slice + 1) - advance)
            highs.append(slices.high + slices.advance * last_slice)
        return max(highs) - min(lows) + 1, phase, min(lows)

    width, phase, origin = min(map(bounds, dict.fromkeys(window.delay for window in windows)))
    in_step = all(window[1:] == first[1:] for window in windows)
    is_renewed = all(each.member.recomputes for each in accesses if each.access.writes)
    transient = in_step and (width <= advance or is_renewed)
    # A skip connection is accessed one row at a time, so its rows can stay in a ring buffer.
    is_ring = (
        not transient
        and width > 2 * advance
        and all(
            slices.advance == advance
            and (slices.low - origin) % advance + slices.high - slices.low < advance
            for slices, _, _ in windows
        )
    )
    slots = -(-width // advance) if is_ring else 0
    width = slots * advance or width
    if width >= first.slices.plane:
        return None
    return BufferWindow(first.slices.plane, width, advance, epoch, phase, origin, transient, slots)
