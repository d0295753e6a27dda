"""Chooses a pool and an offset for everything of constant size, frame by frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from memdialect import packing
from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.frames.frames import Extent, Frame, Frames, Nested, Storage
from memdialect.analysis.frames.phases import ByteRanges
from memdialect.analysis.pools import access_cost
from memdialect.diagnostics import Note, PlanError
from memdialect.dialect.attributes import FRAME_OFFSETS, PINNED, frame_offsets
from memdialect.ir.attributes import integer
from memdialect.packing.overlap_stacks import Overlap
from memdialect.packing.overlaps import pack_overlapping
from memdialect.support.intervals import Interval, in_strips, profile
from memdialect.support.units import align_up
from memdialect.targets import Pool
from memdialect.transforms.assign_addresses.headroom import Headroom

_MAX_ROUNDS = 8


class Item(NamedTuple):
    """A buffer of the packing problem: a storage, or what a nested frame takes of one pool."""

    owner: Storage | Nested
    buffer: packing.Buffer
    start: int = 0
    """Where in a nested frame it begins, if reserved bytes cut that into pieces."""

    @property
    def name(self) -> str:
        owner = self.owner
        if isinstance(owner, Storage):
            return owner.name
        is_call = owner.frame.is_function
        return f"the frame of @{owner.frame.function.name}" if is_call else "the slices of this op"


@dataclass
class FrameLayout:
    """The packed items of one frame. After a `failure`, it is the best layout that was found."""

    items: list[Item]
    layout: packing.Layout
    extents: dict[str, Extent]
    failure: packing.DoesNotFit | None
    has_pins: bool
    by_phase: dict[str, ByteRanges] = field(default_factory=lambda: {})

    @property
    def height(self) -> int:
        return sum(extent.height for extent in self.extents.values())

    def placement(self, item: Item) -> packing.Placement:
        return self.layout.placements[item.buffer.name]


def _has_final_offsets(frame: Frame, pool: Pool) -> bool:
    """Whether offsets in the frame are final, so that it must start where the pool does."""
    return frame.is_function and (pool.lowered_as != "views" or pool.bank_size is not None)


def _may_interleave(nested: Nested, pool: Pool) -> bool:
    """Whether other buffers may lie in the bytes of a frame that some of its phases leave idle."""
    is_plain = not (pool.reserved or pool.bank_size or pool.partitions)
    return nested.first_phase is not None and is_plain


def _usable_ranges(pool: Pool, height: int) -> list[Interval]:
    """The ranges up to `height` that are not reserved, cut so that each obeys the banks."""
    bank = pool.bank_size or 1
    cuts = [(align_up(end, bank),) * 2 for _, end in pool.reserved]
    free: list[Interval] = []
    start = 0
    for low, high in (*sorted([*pool.reserved, *cuts]), (height, height)):
        if start < min(low, height):
            free.append((start, min(low, height)))
        start = max(start, high)
    return free or [(0, 0)]


@dataclass
class Placer:
    """Packs every frame of a program, within the capacities of pools and the `limits` of spaces."""

    frames: Frames
    algorithm: str
    effort: int
    limits: Mapping[str, int]
    layouts: dict[Frame, FrameLayout] = field(default_factory=lambda: {})
    _inner_capacity: dict[str, int] = field(default_factory=lambda: {})
    _reservations: dict[Frame, dict[str, int]] = field(default_factory=lambda: {})

    def place(self) -> None:
        """
        Fill in `layouts`. Callees come first, and may fill a pool that their callers then need. If
        so, they are given less of it and all is placed again.
        """
        best: dict[Frame, FrameLayout] | None = None
        for _ in range(_MAX_ROUNDS):
            self.layouts = {}
            reservations = {frame: dict(reserved) for frame, reserved in self._reservations.items()}
            headroom = Headroom(self.frames, reservations)
            for frame in headroom.order:
                self.layouts[frame] = self._place_frame(frame, headroom)
                headroom.add(frame, self.layouts[frame].extents)
            best = best or self.layouts
            if self._reservations != reservations:
                continue  # A pin lies in bytes that an earlier frame has taken.
            if (failed := self.first_failure()) is None or failed.failure is None:
                return
            shortfalls = failed.failure.shortfalls
            if not self._cap_nested(failed, shortfalls) and not self._reserve(failed, shortfalls):
                break
        self.layouts = best or {}

    def first_failure(self) -> FrameLayout | None:
        """The first arena that does not fit. A frame in its parent's arena makes that fail too."""
        failed = (each for frame, each in self.layouts.items() if not frame.in_parent_arena)
        return next((each for each in failed if each.failure is not None), None)

    def _cap_nested(self, failed: FrameLayout, shortfalls: Mapping[str, int]) -> bool:
        """Give nested frames less of each pool that overflowed. False if nothing changes."""
        before = dict(self._inner_capacity)
        for item in failed.items:
            pool = failed.placement(item).pool
            shortfall = shortfalls.get(pool, 0)
            if isinstance(item.owner, Nested) and shortfall > 0:
                if len(self.frames.pools.in_space(self.frames.pools.by_name[pool].space)) > 1:
                    room = max(0, failed.layout.heights[pool] - shortfall)
                    size = min(item.buffer.size - shortfall, room) // (item.owner.copies or 1)
                    known = self._inner_capacity.get(pool, -1) if before.get(pool) is None else -1
                    self._inner_capacity[pool] = max(0, size, known)
        return self._inner_capacity != before

    def _reserve(self, failed: FrameLayout, shortfalls: Mapping[str, int]) -> bool:
        """Make earlier frames leave room for one that would fit alone. False if nothing changes."""
        frame = next(frame for frame, layout in self.layouts.items() if layout is failed)
        pools, heights = self.frames.pools.by_name, failed.layout.heights
        reserved = {
            pool: heights[pool]
            for pool, shortfall in shortfalls.items()
            if shortfall > 0 and 0 < heights.get(pool, 0) <= (pools[pool].capacity or 0)
            if len(self.frames.pools.in_space(pools[pool].space)) > 1
        }
        known = self._reservations.get(frame, {})
        self._reservations[frame] = known | reserved
        return self._reservations[frame] != known

    @cached_property
    def _traffic(self) -> dict[Origin, int]:
        if all(access_cost(pool) is None for pool in self.frames.pools.by_name.values()):
            return {}
        from memdialect.analysis.dependence.traffic import estimate_traffic

        return estimate_traffic(self.frames.program)

    def _items(self, frame: Frame, interleaves: bool) -> list[Item]:
        """With `interleaves`, frames that are held phase by phase start where the pool does."""
        items: list[Item] = []
        for storage in frame.storages:
            is_flat = storage.candidates[0].flat
            if storage.is_permanent and self.frames.arena_mode == "argument":
                # The caller may use its arena again, so this becomes a global.
                is_flat &= storage.candidates[0].lowered_as != "views" or frame.is_on_gpu
            if storage.size is not None and is_flat and not (storage.op.operands or storage.arena):
                buffer = packing.Buffer(
                    str(len(items)),
                    storage.size,
                    storage.lifetime,
                    alignment=storage.alignment,
                    offset=integer(storage.op.offset),
                    pools=tuple(pool.name for pool in storage.candidates),
                    accesses=sum(self._traffic.get(tenant, 0) for tenant in storage.tenants),
                )
                items.append(Item(storage, buffer))
        is_static = all(storage.size is not None for storage in frame.storages)
        for nested in frame.nested:
            if not nested.in_parent_arena and not nested.fixed_pools:
                continue
            inner = self.layouts[nested.frame]
            placed = frame_offsets(nested.op) if FRAME_OFFSETS in nested.op.attributes else {}
            for pool, extent in (each for each in inner.extents.items() if nested.takes(each[0])):
                described = self.frames.pools.by_name[pool]
                # A pin counts from the start of the pool, so its frame has to start there.
                is_anchored = inner.has_pins or _has_final_offsets(nested.frame, described)
                has_gaps = is_static and _may_interleave(nested, described)
                offset = placed.get(pool, 0 if is_anchored or (interleaves and has_gaps) else None)
                pieces = [((0, nested.total(extent)), nested.lifetime)]
                if has_gaps and offset is not None:
                    used = self._by_phase(nested.frame, pool)
                    # Empty pieces carry the frame's alignment and height.
                    pieces = [
                        *(((end, end), ()) for end in (0, extent.height)),
                        *((span, nested.during(phases)) for span, phases in used),
                    ]
                elif is_anchored and offset == 0 and nested.copies == 1:
                    usable = _usable_ranges(described, extent.height)
                    pieces = [(span, nested.lifetime) for span in usable]
                for (start, end), lifetime in pieces:
                    buffer = packing.Buffer(
                        str(len(items)),
                        end - start,
                        lifetime,
                        alignment=1 if start else extent.alignment,
                        offset=None if offset is None else offset + start,
                        pools=(pool,),
                    )
                    items.append(Item(nested, buffer, start))
        return items

    def _by_phase(self, frame: Frame, pool: str) -> ByteRanges:
        layout = self.layouts[frame]
        if frame.phases is not None and pool not in layout.by_phase:
            places = ((layout.placement(item), item.buffer) for item in layout.items)
            layout.by_phase[pool] = frame.phases.occupied(
                [
                    ((at.offset, at.offset + b.size), b.lifetime)
                    for at, b in places
                    if at.pool == pool
                ]
            )
        return layout.by_phase[pool]

    def _pool(self, frame: Frame, pool: Pool, has_pins: bool, room: int | None) -> packing.Pool:
        capacities = [room]
        if len(self.frames.pools.in_space(pool.space)) == 1:
            capacities.append(self.limits.get(pool.space))
        if frame.in_parent_arena:
            capacities.append(self._inner_capacity.get(pool.name))
        capacity = min((each for each in capacities if each is not None), default=None)
        # A frame that can move avoids reserved bytes as a whole, in its parent.
        is_anchored = not frame.in_parent_arena or has_pins or _has_final_offsets(frame, pool)
        reserved = pool.reserved if is_anchored else ()
        return packing.Pool(
            pool.name, capacity, pool.step, reserved, pool.bank_size, access_cost(pool)
        )

    def _place_frame(self, frame: Frame, headroom: Headroom) -> FrameLayout:
        """Each callee's frame is one block, unless it is better to put arguments into its gaps."""
        layout = self._pack(frame, self._items(frame, interleaves=False), headroom)
        if all(nested.first_phase is None for nested in frame.nested):
            return layout
        items = self._items(frame, interleaves=True)
        bound = max(profile((i.buffer.lifetime, i.buffer.size) for i in items).values(), default=0)
        if items == layout.items or (layout.failure is None and layout.height <= bound):
            return layout
        try:
            other = self._pack(frame, items, headroom)
        except PlanError:
            return layout  # A pin is in the way.
        # After a failure with several pools, frames are packed again, which needs them whole.
        if other.failure is not None and len(other.extents) > 1:
            return layout
        return min(layout, other, key=lambda each: (each.failure is not None, each.height))

    def _pack(self, frame: Frame, items: list[Item], headroom: Headroom) -> FrameLayout:
        if not items:
            return FrameLayout([], packing.Layout({}, {}, {}, True), {}, None, False)
        used = {name for item in items for name in item.buffer.pools}
        pools = {name: p for name, p in self.frames.pools.by_name.items() if name in used}
        has_pins = any(
            self.layouts[item.owner.frame].has_pins
            if isinstance(item.owner, Nested)
            else PINNED in item.owner.op.attributes
            for item in items
        )
        alignment = max(item.buffer.alignment for item in items)
        offered: list[packing.Pool] = []
        for pool in pools.values():
            room = headroom.of(frame, pool, alignment)
            if room is not None and pool.capacity and room < pool.capacity:
                pinned = min(_pinned_height(items, pool), pool.capacity)
                if pinned > room:
                    room = self._reservations.setdefault(frame, {})[pool.name] = pinned
            offered.append(self._pool(frame, pool, has_pins, room))
        failure = None
        try:
            buffers = _side_by_side(frame, items)
            pack = partial(packing.pack, algorithm=self.algorithm, effort=self.effort)
            layout = pack_overlapping(buffers, offered, _overlaps(frame, items), pack)
        except packing.DoesNotFit as error:
            layout, failure = error.best, error
        except packing.InvalidProblem as error:
            raise _invalid(error, items) from None
        extents: dict[str, Extent] = {}
        for item in items:
            place = layout.placements[item.buffer.name]
            known, buffer = extents.get(place.pool, Extent(0, pools[place.pool].step)), item.buffer
            extents[place.pool] = known.including(place.offset + buffer.size, buffer.alignment)
        return FrameLayout(items, layout, extents, failure, has_pins)


def _overlaps(frame: Frame, items: list[Item]) -> list[Overlap]:
    names = {item.owner: item.buffer.name for item in items}
    return [
        Overlap(names[source], names[result], shifts)
        for source, result, shifts, _ in frame.overlaps
        if source in names and result in names
    ]


def _side_by_side(frame: Frame, items: list[Item]) -> list[packing.Buffer]:
    """The buffers, such that those in different partitions do not conflict."""
    if len(starts := frame.start_partitions) == 1:
        return [item.buffer for item in items]
    steps = 1 + max((end for item in items for _, end in item.buffer.lifetime), default=0)
    spans = (item.owner.partitions if isinstance(item.owner, Storage) else None for item in items)
    return [
        replace(item.buffer, lifetime=in_strips(item.buffer.lifetime, span, starts, steps))
        for item, span in zip(items, spans, strict=True)
    ]


def _pinned_height(items: list[Item], pool: Pool) -> int:
    buffers = (item.buffer for item in items if pool.name in item.buffer.pools)
    return max((b.offset + b.size for b in buffers if b.offset is not None), default=0)


def _invalid(error: packing.InvalidProblem, items: list[Item]) -> PlanError:
    """The packer's error, with names in place of the numbers by which it knows buffers."""
    concerned = [item for item in items if item.buffer.name in error.buffers]
    message = str(error)
    if len(concerned) == 2:
        names = " and ".join(item.name for item in concerned)
        message = f"pinned buffers {names} are live together, but overlap"
    for item in concerned:
        message = message.replace(repr(item.buffer.name), item.name)
    notes = [Note(item.owner.op, f"{item.name} is here") for item in concerned[:-1]]
    return PlanError(concerned[-1].owner.op if concerned else None, message, notes)
