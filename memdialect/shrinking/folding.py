"""
Folds pads, transposes and broadcasts into the steps that read them, so that they are never stored.

It changes only the model: each such reader gets a view of the original elements, with other strides
and perhaps with `Padding`. `slices` emits the ops that read through those views.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from memdialect.ir.memref import memref_type, row_major_strides
from memdialect.shrinking.buffers import dense_shape, static_view, viewed
from memdialect.shrinking.loop_nests import with_windows
from memdialect.shrinking.model import (
    BlockBuffer,
    BlockSchedule,
    LoopNest,
    Padding,
    ScheduleStep,
    StaticView,
    StepAccess,
)
from memdialect.shrinking.payloads import fill_value, ignores_operand, is_copy, is_understood
from memdialect.support.units import align_up

_Box = tuple[range, ...]


class _Use(NamedTuple):
    time: int
    step: ScheduleStep
    access: StepAccess


class _Axis(NamedTuple):
    """An axis of a buffer that is not stored."""

    size: int
    stride: int
    """Where its elements really are."""
    stored: range
    """The subscripts that are not padding."""


class _Image(NamedTuple):
    """A buffer as a view of another, with padding around it."""

    buffer: BlockBuffer
    offset: int
    axes: Sequence[_Axis]
    value: SSAValue | None


@dataclass
class Folding:
    """The steps of a block once copies are folded into their readers."""

    steps: list[ScheduleStep]
    dropped: list[ScheduleStep]
    """The fills and copies that no longer run."""
    replaced: dict[BlockBuffer, BlockBuffer | None]
    """Each buffer that is gone, with the smaller one that has its storage, if any."""

    @property
    def arithmetic(self) -> int:
        """The scalar ops of the steps that are left."""
        return sum(step.work for step in self.steps)


def foldings(schedule: BlockSchedule) -> Iterator[Folding]:
    """All that can be folded; then, if that is less, all that keeps arguments out of loops."""
    yield (everything := _Folder(schedule, spare_arguments=False).fold())
    # A step that reads an argument cannot share a loop with one that writes an argument.
    if any(a.writes and a.buffer.aliases for step in schedule.steps for a in step.accesses):
        sparing = _Folder(schedule, spare_arguments=True).fold()
        if len(sparing.dropped) < len(everything.dropped):
            yield sparing


class _Folder:
    def __init__(self, schedule: BlockSchedule, *, spare_arguments: bool) -> None:
        self._schedule = schedule
        self._spare_arguments = spare_arguments
        self._steps = dict(enumerate(schedule.steps))
        self._folding = Folding([], [], {})
        self._times: dict[BlockBuffer, list[int]] = {}
        self._last_write: dict[BlockBuffer, int] = {}
        for time, step in enumerate(schedule.steps):
            for buffer in step.buffers:
                self._times.setdefault(buffer, []).append(time)
            self._last_write |= {access.buffer: time for access in step.accesses if access.writes}

    def fold(self) -> Folding:
        # Sources come before their copies, so that a chain of copies folds into its last reader.
        for buffer in sorted(self._times, key=lambda each: self._last_write.get(each, -1)):
            if buffer.kept_whole is None and self._schedule.size(buffer):
                self._fold_buffer(buffer)
        self._folding.steps = list(self._steps.values())
        return self._folding

    def _fold_buffer(self, buffer: BlockBuffer) -> None:
        steps = ((time, self._steps[time]) for time in self._times[buffer] if time in self._steps)
        uses = [_Use(t, step, a) for t, step in steps for a in step.accesses if a.buffer is buffer]
        if not uses or any(use.access.view is None or use.access.is_folded for use in uses):
            return
        assert buffer.shape is not None
        if all(_is_shape_only(use) for use in uses):
            axes = [_Axis(size, 0, range(size)) for size in buffer.shape]
            if prod(buffer.shape) > 1:
                self._redirect(buffer, uses, [], _Image(_resized(buffer, (1,)), 0, axes, None))
            return

        fills = [use for use in uses if use.access.writes and _filled_with(use.step)]
        others = [use for use in uses if use not in fills]
        if not others or (box := _written_box(buffer.shape, fills, others)) is None:
            return
        value = _filled_with(fills[0].step) if fills else None
        first, *readers = others
        if readers and not any(use.access.writes for use in readers):
            image = self._source_of(first, box, value, readers[-1].time)
            if image is not None and self._redirect(buffer, readers, [*fills, first], image):
                return
        if fills and prod(map(len, box)) < prod(buffer.shape):
            inner = _resized(buffer, tuple(map(len, box)))
            strides = row_major_strides(inner.shape or ())
            axes = list(map(_Axis, buffer.shape, strides, box))
            offset = -sum(axis.stride * axis.stored.start for axis in axes)
            self._redirect(buffer, others, fills, _Image(inner, offset, axes, value))

    def _source_of(
        self, copy: _Use, box: _Box, value: SSAValue | None, until: int
    ) -> _Image | None:
        """The buffer that `copy` writes as a view of its source, if that lasts `until` a step."""
        step, target, written = copy.step, copy.access.buffer, copy.access.linear_index
        nest = step.nest
        if nest is None or nest.grains or not is_copy(nest.structure) or written is None:
            return None
        read = _source_access(step)
        if read is None or read.view is None or not self._lasts(read.buffer, copy, until):
            return None
        index = nest.linear_index(0, read.view)
        if index is None or min(index[1:], default=0) < 0:
            return None

        stored: dict[int, range] = {}
        if read.padding is not None:
            if value is not None and not _is_same(value, read.padding.value):
                return None
            value = read.padding.value
            for axis, bounds in read.padding.bounds.items():
                dimension = _plain_dimension(nest, 0, axis)
                if dimension is None or dimension in stored or nest.extents[dimension] == 1:
                    return None
                stored[dimension] = bounds

        assert target.shape is not None
        loops = {stride: d for d, stride in enumerate(written[1:]) if stride}
        axes: list[_Axis] = []
        for size, stride, part in zip(
            target.shape, row_major_strides(target.shape), box, strict=True
        ):
            if len(part) == 1:
                axes.append(_Axis(size, 0, part))
            elif (loop := loops.get(stride)) is not None and nest.extents[loop] == len(part):
                kept = stored.get(loop, range(len(part)))
                axes.append(_Axis(size, index[1 + loop], part[kept.start : kept.stop]))
            else:
                return None
        starts = (axis.stride * part.start for axis, part in zip(axes, box, strict=True))
        return _Image(read.buffer, index[0] - sum(starts), axes, value)

    def _lasts(self, source: BlockBuffer, copy: _Use, until: int) -> bool:
        """Whether a source stays as it is `until` a step, at no more cost than its copy."""
        target = copy.access.buffer
        spaces = {memref_type(operand).memory_space for operand in copy.step.op.operands}
        if len(spaces) > 1 or (target.pools and target.pools != source.pools):
            return False  # The copy is there to move the data to another memory.
        if source.aliases and self._spare_arguments:
            return False
        if source.size > target.size and self._schedule.last.get(source, -1) < until:
            return False
        between = (self._steps.get(time) for time in range(copy.time, until + 1))
        return not any(
            step.barrier
            or any(a.writes and a.buffer.alias_class is source.alias_class for a in step.accesses)
            for step in between
            if step is not None
        )

    def _redirect(
        self, buffer: BlockBuffer, uses: Sequence[_Use], dropped: Sequence[_Use], image: _Image
    ) -> bool:
        """Replace `buffer` by its image, if all `uses` can follow."""
        accesses: dict[StepAccess, StepAccess] = {}
        for _, step, access in uses:
            if (new := _through(image, step, access)) is None:
                return False
            accesses[access] = new
        for time in dict.fromkeys(use.time for use in uses):
            step = self._steps[time]
            self._steps[time] = replace(step, accesses=[accesses.get(a, a) for a in step.accesses])
        self._folding.dropped += [self._steps.pop(use.time) for use in dropped]
        is_resized = image.buffer.value is buffer.value
        self._folding.replaced[buffer] = image.buffer if is_resized else None
        return True


def _is_shape_only(use: _Use) -> bool:
    """Whether the operand only gives the bounds of loops, as the window of a pooling does."""
    operand, nest = use.access.operand, use.step.nest
    if use.access.writes or operand is None or nest is None:
        return False
    return ignores_operand(nest.structure, operand)


def _filled_with(step: ScheduleStep) -> SSAValue | None:
    return fill_value(step.nest.structure) if step.nest and len(step.accesses) == 1 else None


def _is_same(first: SSAValue | None, second: SSAValue | None) -> bool:
    if first is None or second is None or first is second:
        return first is second
    # As text, since 0.0 and -0.0 compare equal.
    constants = [each.owner for each in (first, second)]
    texts = [str(op.value) for op in constants if isinstance(op, arith.ConstantOp)]
    return len(texts) == 2 and texts[0] == texts[1]


def _resized(buffer: BlockBuffer, shape: tuple[int, ...]) -> BlockBuffer:
    size = align_up(prod(shape) * buffer.element_bytes, buffer.alignment)
    return replace(buffer, shape=shape, size=size)


def _source_access(copy: ScheduleStep) -> StepAccess | None:
    """How a copy reads its source, if it depends on nothing else."""
    reads = [access for access in copy.accesses if access.operand != 1]
    if reads:
        return reads[0] if len(reads) == 1 and reads[0].operand == 0 else None
    # Steps do not list their constants.
    operand = copy.op.operands[0]
    if (shape := dense_shape(root := viewed(operand))) is None:
        return None
    return StepAccess(BlockBuffer(root, shape), False, 0, static_view(operand))


def _written_box(
    shape: Sequence[int], fills: Sequence[_Use], others: Sequence[_Use]
) -> _Box | None:
    """The part of a buffer that the first of `others` overwrites, if all else is one constant."""
    first = others[0]
    assert first.access.operand is not None
    nest, box = first.step.loop_nest, _box(shape, first.access.view)
    if box is None or not first.access.writes or first.access.linear_index is None:
        return None
    if prod(nest.extents) != prod(map(len, box)):
        return None
    if not ignores_operand(nest.structure, first.access.operand):
        return None
    if any(use.time == first.time for use in others[1:]):
        return None
    for use in others:
        if use.access.writes and not _is_inside(_box(shape, use.access.view), box):
            return None
    first_read = next((use.time for use in others if not use.access.writes), -1)
    for fill in fills:
        is_border = _is_apart(_box(shape, fill.access.view), box) and fill.time < first_read
        if fill.time > first.time and not is_border:
            return None
        if not _is_same(_filled_with(fill.step), _filled_with(fills[0].step)):
            return None
    return box if fills or prod(map(len, box)) == prod(shape) else None


def _is_inside(inner: _Box | None, box: _Box) -> bool:
    return inner is not None and all(
        outer.start <= part.start and part.stop <= outer.stop
        for part, outer in zip(inner, box, strict=True)
    )


def _is_apart(other: _Box | None, box: _Box) -> bool:
    return other is not None and any(
        a.stop <= b.start or b.stop <= a.start for a, b in zip(other, box, strict=True)
    )


def _box(shape: Sequence[int], view: StaticView | None) -> _Box | None:
    """The least and greatest subscripts of a buffer that a view has."""
    found = view and _decomposed(shape, view)
    return found and found[0]


def _decomposed(
    shape: Sequence[int], view: StaticView
) -> tuple[_Box, Mapping[int, tuple[int, int]]] | None:
    """The box around a view, and for each of its axes the axis it moves along and by how much."""
    strides = row_major_strides(shape)
    starts = [view.offset // stride % size for size, stride in zip(shape, strides, strict=True)]
    stops = [start + 1 for start in starts]
    moves: dict[int, tuple[int, int]] = {}
    for own, (size, stride) in enumerate(zip(view.sizes, view.strides, strict=True)):
        if size > 1 and stride:
            axis = next((a for a, n in enumerate(shape) if n > 1 and strides[a] <= stride), None)
            if axis is None or stride % strides[axis]:
                return None
            moves[own] = axis, stride // strides[axis]
            stops[axis] += moves[own][1] * (size - 1)
    fits = all(stop <= size for stop, size in zip(stops, shape, strict=True))
    return (tuple(map(range, starts, stops)), moves) if fits else None


def _coalesced(axes: Sequence[_Axis]) -> list[_Axis]:
    """Merge neighbours that are contiguous and unpadded, so that a collapsed view can span them."""
    merged: list[_Axis] = []
    for axis in (axis for axis in axes if axis.size > 1):
        last = merged[-1] if merged else None
        is_whole = last and len(last.stored) == last.size and len(axis.stored) == axis.size
        if last and is_whole and last.stride == axis.stride * axis.size:
            merged[-1] = _Axis(last.size * axis.size, axis.stride, range(last.size * axis.size))
        else:
            merged.append(axis)
    return merged


def _through(image: _Image, step: ScheduleStep, access: StepAccess) -> StepAccess | None:
    """An access of a buffer as one of what it is the image of."""
    view, nest, axes = access.view, step.loop_nest, _coalesced(image.axes)
    assert view is not None
    found = _decomposed([axis.size for axis in axes], view)
    if found is None or not is_understood(nest.structure):
        return None
    box, moves = found
    offset = image.offset + sum(a.stride * part.start for a, part in zip(axes, box, strict=True))
    strides = [0] * len(view.sizes)
    for own, (axis, times) in moves.items():
        strides[own] = axes[axis].stride * times

    bounds: dict[int, range] = {}
    for number, (axis, part) in enumerate(zip(axes, box, strict=True)):
        stored = range(max(axis.stored.start, part.start), min(axis.stored.stop, part.stop))
        if stored != part:
            movers = [own for own, move in moves.items() if move[0] == number]
            if not stored or len(movers) != 1 or moves[movers[0]][1] != 1:
                return None
            bounds[movers[0]] = range(stored.start - part.start, stored.stop - part.start)
    padding = None
    if bounds:
        if image.value is None or not _can_read_padding(step, access, bounds):
            return None
        padding = Padding(image.value, bounds)
    view = StaticView(offset, view.sizes, tuple(strides))
    folded = replace(access, buffer=image.buffer, view=view, padding=padding, is_folded=True)
    return with_windows(nest, folded)


def _plain_dimension(nest: LoopNest, operand: int, axis: int) -> int | None:
    """The loop that a subscript is, if it is no more."""
    form = nest.subscripts[operand][axis]
    is_plain = form is not None and not form.constant and list(form.factors.values()) == [1]
    return next(iter(form.factors)) if form and is_plain else None


def _can_read_padding(step: ScheduleStep, access: StepAccess, bounds: Mapping[int, range]) -> bool:
    """Whether a step can run pixel by pixel, and at a border do without this operand."""
    nest, operand = step.loop_nest, access.operand
    assert operand is not None
    if access.writes or nest.grains or nest.unsliceable or set(nest.ordered) - nest.reductions:
        return False
    forms = [nest.subscripts[operand][axis] for axis in bounds]
    if None in nest.subscripts[operand] or any(form and form.constant for form in forms):
        return False
    # The other operands must still give the bounds of all loops.
    absent = {a.operand for a in step.accesses if a.padding or a.buffer is access.buffer}
    given = {
        _plain_dimension(nest, position, axis)
        for position, shape in enumerate(nest.shapes)
        if position not in absent
        for axis in range(len(shape))
    }
    return given >= set(range(len(nest.extents)))
