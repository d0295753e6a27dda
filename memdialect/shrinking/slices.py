"""
Emits one slice of a step: its op, on views of its operands.

A step that reads padding runs pixel by pixel. Away from the borders that is the same op again. At a
border it skips the padding if that adds nothing, and otherwise selects the padding's value.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from math import prod
from typing import NamedTuple

from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.ir.affine import LinearForm
from memdialect.shrinking.builder import IndexSum, InRange, SliceBuilder, dot
from memdialect.shrinking.model import greatest
from memdialect.shrinking.payloads import is_neutral, needs_offsets
from memdialect.shrinking.step_slices import OperandViews, StepSlice
from memdialect.targets import OpSlice

_LONG_REDUCTION = 8
"""With this many terms for each position of a kernel, skipping padding is as quick as not."""

_LONG_ROW = 4
"""With this many terms in each row of a kernel, only the length of the rows has to be constant."""


class _Border(NamedTuple):
    """A subscript of a slice that may fall in the padding."""

    operand: int
    axis: int
    form: LinearForm
    start: IndexSum
    size: int
    stored: range

    @property
    def avoided(self) -> InRange:
        return InRange(self.start, range(self.stored.start, self.stored.stop - self.size + 1))

    @property
    def crossed(self) -> InRange:
        """That some of its elements are stored."""
        return InRange(self.start, range(self.stored.start - self.size + 1, self.stored.stop))


class SliceEmitter:
    """Builds slices of ops where a builder is."""

    def __init__(self, builder: SliceBuilder, views: OperandViews) -> None:
        self._builder = builder
        self._views = views

    def emit(self, piece: StepSlice) -> None:
        builder = self._builder
        with ExitStack() as nested:
            for dimension, condition in enumerate(piece.within_nest()):
                if not builder.may_fail(condition):
                    continue
                if (size := piece.nest.extents[dimension]) == 1:
                    nested.enter_context(builder.only_where([condition]))
                    continue
                lower = builder.at_least(condition.value, 0)
                upper = builder.at_most(condition.value + size, condition.allowed.stop - 1 + size)
                piece = piece.at(dimension, nested.enter_context(builder.loop(lower, upper)))

            pixels = {d for border in self._borders(piece) for d in border.form.factors}
            for dimension in sorted(pixels - piece.nest.reductions):
                if (size := piece.nest.extents[dimension]) > 1:
                    pixel = nested.enter_context(builder.loop(IndexSum(), IndexSum(size)))
                    piece = piece.at(dimension, piece.origins[dimension] + pixel)
            self._emit_pixel(piece)

    def _borders(self, piece: StepSlice) -> list[_Border]:
        borders: list[_Border] = []
        for operand, padding in piece.paddings.items():
            starts, sizes = piece.starts(operand), piece.nest.shapes[operand]
            for axis, stored in padding.bounds.items():
                form = piece.nest.subscripts[operand][axis]
                assert form is not None
                size = min(sizes[axis], 1 + greatest(form, piece.nest.extents) - form.constant)
                borders.append(_Border(operand, axis, form, starts[axis], size, stored))
        return [border for border in borders if self._builder.may_fail(border.avoided)]

    def _emit_pixel(self, piece: StepSlice) -> None:
        builder, borders = self._builder, self._borders(piece)
        if not borders:
            return self._place(piece)
        taps = _skippable_taps(piece, borders)
        tested = borders if taps is None else _worth_testing(piece, borders, taps)
        interior = [border.avoided for border in tested]

        def emit_with(borders: Sequence[_Border]) -> None:
            if not borders:
                self._place(piece)
            elif taps is None:
                self._select_padding(piece, borders)
            else:
                self._skip_padding(piece, borders, taps)

        if not (interior and all(map(builder.may_hold, interior))):
            return emit_with(borders)
        condition = builder.all_of(builder.test(interior))
        with builder.branch(interior) as inside:
            emit_with([border for border in borders if border not in tested])
        with builder.branch() as outside:
            emit_with(borders)
        builder.insert(scf.IfOp(condition, [], Region(inside), Region(outside)))
        return None

    def _skip_padding(
        self, piece: StepSlice, borders: Sequence[_Border], taps: Mapping[int, int]
    ) -> None:
        """The op on the part of its kernel that lies over stored elements."""
        builder = self._builder
        crossed = [border.crossed for border in borders]
        if not all(map(builder.may_hold, crossed)):
            return
        with builder.only_where(crossed):
            origins, counts = list(piece.origins), dict[int, IndexSum]()
            for border in borders:
                if (tap := taps.get(border.axis)) is not None:
                    first, count = self._stored_part(border)
                    origins[tap] += first - border.start
                    counts[tap] = count
            self._place(replace(piece, origins=tuple(origins)), counts)

    def _stored_part(self, border: _Border) -> tuple[IndexSum, IndexSum]:
        """The first subscript that is not padding, and how many there are, unless that is none."""
        first = self._builder.at_least(border.start, border.stored.start)
        return first, self._builder.at_most(border.start + border.size, border.stored.stop) - first

    def _select_padding(self, piece: StepSlice, borders: Sequence[_Border]) -> None:
        """A `linalg.generic` whose body loads each padded operand, or takes the padding's value."""
        builder, structure = self._builder, piece.nest.structure
        padded = sorted({border.operand for border in borders})
        kept = [position for position in range(len(structure.maps)) if position not in padded]
        (template,) = self._build(piece, structure.op.operands, {})
        body = template.detach_region(0)
        template.erase()
        for position in reversed(padded):
            own = [border for border in borders if border.operand == position]
            element = self._load_or_pad(body.block, piece, position, own)
            body.block.args[position].replace_all_uses_with(element)
            body.block.erase_arg(body.block.args[position])

        operands = [self._views.operand(piece, position) for position in kept]
        inputs = len(operands) - len(structure.writes)
        maps = [AffineMapAttr(structure.maps[position]) for position in kept]
        kinds = [
            IteratorTypeAttr.reduction()
            if loop in structure.reductions
            else IteratorTypeAttr.parallel()
            for loop in range(len(structure.extents))
        ]
        builder.insert(GenericOp(operands[:inputs], operands[inputs:], body, maps, kinds))

    def _load_or_pad(
        self, body: Block, piece: StepSlice, position: int, borders: Sequence[_Border]
    ) -> SSAValue:
        builder, nest = self._builder, piece.nest
        starts, sizes = piece.starts(position), self._views.sizes(piece, position, {})
        firsts = list(starts)
        for border in borders:
            first, count = self._stored_part(border)
            firsts[border.axis] = builder.at_most(first, border.stored.stop - 1)
            sizes[border.axis] = builder.at_least(count, 0)
        view = self._views.at(piece.places[position], firsts, sizes)

        with builder.inside(start := Block()):
            forms = [form for form in nest.subscripts[position] if form is not None]
            loops = {
                d: builder.variable(builder.result(IndexOp(d)), range(nest.extents[d]))
                for d in sorted({d for form in forms for d in form.factors if nest.extents[d] > 1})
            }
            subscripts = [
                dot((loops.get(d, IndexSum()) for d in form.factors), form.factors.values())
                + (origin + form.constant)
                for form, origin in zip(forms, starts, strict=True)
            ]
            value = piece.paddings[position].value
            assert value is not None
            element = value
            stored = [InRange(subscripts[border.axis], border.stored) for border in borders]
            if all(map(builder.may_hold, stored)):
                condition = builder.all_of(builder.test(stored))
                with builder.inside(loads := Block()):
                    at = [builder.number(a - b) for a, b in zip(subscripts, firsts, strict=True)]
                    loaded = builder.result(memref.LoadOp.get(view, list(map(builder.value, at))))
                    builder.insert(scf.YieldOp(loaded))
                pads = Region(Block([scf.YieldOp(value)]))
                element = builder.result(scf.IfOp(condition, [value.type], Region(loads), pads))
        Rewriter.inline_block(start, InsertPoint.at_start(body))
        return element

    def _place(self, piece: StepSlice, counts: Mapping[int, IndexSum] = {}) -> None:
        """Insert the op. `counts` are the extents that are known only at run time."""
        positions = range(len(piece.nest.shapes))
        operands = [self._views.operand(piece, position, counts) for position in positions]
        self._builder.insert(self._build(piece, operands, counts))

    def _build(
        self, piece: StepSlice, operands: Sequence[SSAValue], counts: Mapping[int, IndexSum]
    ) -> Sequence[Operation]:
        builder, nest = self._builder, piece.nest
        offsets, sizes = dict[int, SSAValue](), dict[int, int]()
        for loop, whole in enumerate(nest.structure.extents):
            grain = nest.grains.get(loop, 1)
            if nest.extents[loop] * grain != whole or loop in counts:
                if loop not in counts:
                    sizes[loop] = nest.extents[loop] * grain
                if needs_offsets(nest.structure):
                    offsets[loop] = builder.index(piece.origins[loop] * grain)
        return nest.structure.build_slice(OpSlice(operands, offsets, sizes))


def _skippable_taps(piece: StepSlice, borders: Sequence[_Border]) -> dict[int, int] | None:
    """If the iterations that read padding can be left out: by axis, the loop to cut short."""
    operands = {border.operand for border in borders}
    value = piece.paddings[min(operands)].value
    if len(operands) > 1 or not (value and is_neutral(piece.nest.structure, min(operands), value)):
        return None
    taps: dict[int, int] = {}
    for border in borders:
        long = [(d, n) for d, n in border.form.factors.items() if piece.nest.extents[d] > 1]
        if long:
            tap, factor = long[0]
            if len(long) > 1 or factor != 1 or sum(tap in b.form.factors for b in borders) > 1:
                return None
            taps[border.axis] = tap
    return taps


def _worth_testing(
    piece: StepSlice, borders: Sequence[_Border], taps: Mapping[int, int]
) -> Sequence[_Border]:
    """The borders away from which a second copy of the op, with constant bounds, is quicker."""
    extents = piece.nest.extents
    others = prod(extents[loop] for loop in piece.nest.reductions - {*taps.values()})
    if not taps or others >= _LONG_REDUCTION:
        return []
    innermost = max(taps, key=taps.__getitem__)
    if others * extents[taps[innermost]] >= _LONG_ROW:
        return [border for border in borders if border.axis == innermost]
    return borders
