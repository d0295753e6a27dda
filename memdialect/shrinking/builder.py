"""Builds the loops around slices, in index arithmetic that a core without a divider can run."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

from typing_extensions import override
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, StridedLayoutAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from memdialect.ir.builder import IndexBuilder, Number
from memdialect.ir.memref import memref_type

_INDEX_BITS = 31
"""What fits an index on every target, signed or not."""


@dataclass(frozen=True)
class IndexSum:
    """A constant plus multiples of index values. It becomes ops only where it is needed."""

    constant: int = 0
    terms: Mapping[SSAValue, int] = field(default_factory=dict[SSAValue, int])

    def __add__(self, other: IndexSum | int) -> IndexSum:
        if isinstance(other, int):
            return IndexSum(self.constant + other, self.terms)
        terms = {
            v: self.terms.get(v, 0) + other.terms.get(v, 0) for v in {**self.terms, **other.terms}
        }
        return IndexSum(self.constant + other.constant, {v: n for v, n in terms.items() if n})

    def __sub__(self, other: IndexSum | int) -> IndexSum:
        return self + other * -1

    def __mul__(self, factor: int) -> IndexSum:
        terms = {value: n * factor for value, n in self.terms.items() if factor}
        return IndexSum(self.constant * factor, terms)

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))


def dot(indices: Iterable[IndexSum], factors: Iterable[int]) -> IndexSum:
    return sum((index * n for index, n in zip(indices, factors, strict=True) if n), IndexSum())


class InRange(NamedTuple):
    """The condition that an index is one of some numbers."""

    value: IndexSum
    allowed: range


class SliceBuilder(IndexBuilder):
    """
    Builds `IndexSum`s, and knows the range of each, so that it emits no test that cannot fail.

    Constants stay at the point where it started, before the loop.
    """

    def __init__(self, point: InsertPoint) -> None:
        super().__init__(point)
        self._start = point
        self._rank: dict[SSAValue, int] = {}
        self._ranges = ChainMap[Hashable, range]()
        """Of values and sums, where it is building."""
        self._built = ChainMap[Hashable, SSAValue]()

    @override
    def constant_point(self) -> InsertPoint:
        return self._start

    @override
    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        outside = self._ranges, self._built
        self._ranges, self._built = self._ranges.new_child(), self._built.new_child()
        try:
            with super().inside(block):
                yield
        finally:
            self._ranges, self._built = outside

    def variable(self, value: SSAValue, values: range) -> IndexSum:
        """An index that is known to be one of `values` in the current block."""
        self._rank.setdefault(value, len(self._rank))
        self._ranges[value] = values
        return IndexSum(0, {value: 1})

    def range_of(self, index: IndexSum) -> range:
        if (known := self._ranges.get(index)) is not None:
            return known
        least = greatest = index.constant
        for value, factor in index.terms.items():
            ends = self._ranges[value].start * factor, (self._ranges[value].stop - 1) * factor
            least, greatest = least + min(ends), greatest + max(ends)
        return range(least, greatest + 1)

    def number(self, index: IndexSum) -> Number:
        """Outer loops' terms are added first, so that their sums can be hoisted."""
        total: Number = 0
        terms = sorted(index.terms.items(), key=lambda term: self._rank[term[0]])
        for value, factor in terms:
            if factor < 0 and not isinstance(total, int):
                total = self._once(arith.SubiOp, total, self._scaled(value, -factor))
            else:
                term = self._scaled(value, factor)
                total = term if total == 0 else self._once(arith.AddiOp, total, term)
        if isinstance(total, int) or not index.constant:
            return total or index.constant
        op_type = arith.SubiOp if index.constant < 0 else arith.AddiOp
        return self._once(op_type, total, abs(index.constant))

    def index(self, index: IndexSum) -> SSAValue:
        return self.value(self.number(index))

    def _scaled(self, value: SSAValue, factor: int) -> SSAValue:
        return value if factor == 1 else self._once(arith.MuliOp, value, factor)

    def _once(
        self, op_type: type[arith.SignlessIntegerBinaryOperation], left: Number, right: Number
    ) -> SSAValue:
        if (key := (op_type, left, right)) not in self._built:
            self._built[key] = self.binary(op_type, left, right)
        return self._built[key]

    def at_least(self, index: IndexSum, least: int) -> IndexSum:
        values = self.range_of(index)
        if values.start >= least or values.stop <= least + 1:
            return index if values.start >= least else IndexSum(least)
        clamped = self._once(arith.MaxSIOp, self.number(index), least)
        return self.variable(clamped, range(least, values.stop))

    def at_most(self, index: IndexSum, most: int) -> IndexSum:
        values = self.range_of(index)
        if values.stop <= most + 1 or values.start >= most:
            return index if values.stop <= most + 1 else IndexSum(most)
        clamped = self._once(arith.MinSIOp, self.number(index), most)
        return self.variable(clamped, range(values.start, most + 1))

    def quotient(self, index: IndexSum, divisor: int, greatest: int) -> IndexSum:
        """`index // divisor`, wherever the index is from 0 to `greatest`."""
        value = self.index(index)
        if divisor > 1 and (found := reciprocal(divisor, greatest)) is not None:
            value = self._once(arith.ShRUIOp, self._scaled(value, found[0]), found[1])
        elif divisor > 1:
            value = self._once(arith.DivUIOp, value, divisor)
        return self.variable(value, range(greatest // divisor + 1))

    def remainder(self, index: IndexSum, divisor: int) -> IndexSum:
        """`index % divisor`, for an index that is not negative."""
        if not index.terms:
            return IndexSum(index.constant % divisor)
        if divisor.bit_count() == 1:
            rest = self._once(arith.AndIOp, self.number(index), divisor - 1)
        else:
            quotient = self.quotient(index, divisor, self.range_of(index).stop - 1)
            rest = self.index(index - quotient * divisor)
        return self.variable(rest, range(divisor))

    def may_fail(self, condition: InRange) -> bool:
        values, allowed = self.range_of(condition.value), condition.allowed
        return values.start < allowed.start or values.stop > allowed.stop

    def may_hold(self, condition: InRange) -> bool:
        values, allowed = self.range_of(condition.value), condition.allowed
        return max(values.start, allowed.start) < min(values.stop, allowed.stop)

    def test(self, conditions: Iterable[InRange]) -> list[SSAValue]:
        """An `i1` for each condition that may fail. Each must be able to hold."""
        # Below the range the difference is negative, and so very large without a sign.
        return [
            self.compare("ule", self.index(index - allowed.start), len(allowed) - 1)
            for index, allowed in filter(self.may_fail, conditions)
        ]

    def all_of(self, tests: Sequence[SSAValue]) -> SSAValue:
        return reduce(partial(self.binary, arith.AndIOp), tests)

    @contextmanager
    def branch(self, conditions: Iterable[InRange] = ()) -> Generator[Block]:
        """Builds an arm of an `scf.if`, in which these conditions hold."""
        with self.inside(block := Block()):
            for index, allowed in conditions:
                values = self.range_of(index)
                self._ranges[index] = range(
                    max(values.start, allowed.start), min(values.stop, allowed.stop)
                )
            yield block
            self.insert(scf.YieldOp())

    @contextmanager
    def only_if(self, tests: Sequence[SSAValue], known: Iterable[InRange] = ()) -> Generator[None]:
        """Builds code that runs if all `tests` pass, which makes some conditions `known`."""
        if not tests:
            yield
            return
        condition = self.all_of(tests)
        with self.branch(known) as block:
            yield
        self.insert(scf.IfOp(condition, [], Region(block)))

    def only_where(self, conditions: Sequence[InRange]) -> AbstractContextManager[None]:
        """Builds code that runs if all `conditions` hold."""
        return self.only_if(self.test(conditions), conditions)

    @contextmanager
    def loop(self, lower: IndexSum, upper: IndexSum) -> Generator[IndexSum]:
        """Builds inside an `scf.for`, and gives its induction variable."""
        first, end = self.index(lower), self.index(upper)
        values = range(self.range_of(lower).start, self.range_of(upper).stop - 1)
        with self.inside(block := Block(arg_types=[IndexType()])):
            yield self.variable(block.args[0], values)
            self.insert(scf.YieldOp())
        self.insert(scf.ForOp(first, end, self.value(1), [], block))

    def view(
        self, dense: SSAValue, offset: IndexSum, sizes: Sequence[IndexSum], strides: Sequence[int]
    ) -> SSAValue:
        """Any view of a row-major buffer."""
        start, numbers = self.number(offset), list(map(self.number, sizes))
        if DYNAMIC_INDEX not in (shape := _static(numbers)):
            return self.reinterpret(dense, shape, start, strides)
        type_ = _view_type(dense, shape, strides, start if isinstance(start, int) else None)
        return self.result(
            memref.ReinterpretCastOp.from_dynamic(dense, [start], numbers, strides, type_)
        )

    def slice(
        self, whole: SSAValue, offsets: Sequence[IndexSum], sizes: Sequence[IndexSum]
    ) -> SSAValue:
        """A subview of any strided memref."""
        source = memref_type(whole)
        starts, numbers = list(map(self.number, offsets)), list(map(self.number, sizes))
        if _static(numbers) == source.get_shape() and all(start == 0 for start in starts):
            return whole
        strides, offset = source.get_strides() or (), source.get_offset()
        for start, stride in zip(starts, strides, strict=True):
            if isinstance(start, int) and stride is not None and offset is not None:
                offset += start * stride
            elif start != 0:
                offset = None
        type_ = _view_type(whole, _static(numbers), strides, offset)
        return self.result(memref.SubviewOp.get(whole, starts, numbers, [1] * len(sizes), type_))


def _static(sizes: Iterable[Number]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes)


def _view_type(
    source: SSAValue, shape: Sequence[int], strides: Sequence[int | None], offset: int | None
) -> MemRefType:
    type_ = memref_type(source)
    layout = StridedLayoutAttr(strides, offset)
    return MemRefType(type_.element_type, shape, layout, type_.memory_space)


def reciprocal(divisor: int, greatest: int) -> tuple[int, int] | None:
    """A factor and a shift with `n * factor >> shift == n // divisor` up to `greatest`."""
    for shift in range(_INDEX_BITS):
        factor = -(-(1 << shift) // divisor)
        if factor * max(greatest, 1) >> _INDEX_BITS and factor > 1:
            break
        if (factor * divisor - (1 << shift)) * greatest < 1 << shift:
            return factor, shift
    return None
