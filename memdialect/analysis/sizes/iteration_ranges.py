"""The ranges of indices during some iterations of the loops around them. In one, they are exact."""

import operator
from collections.abc import Callable, Generator, Mapping

from typing_extensions import override
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind
from xdsl.utils.hints import isa

from memdialect.analysis.call_graph import CallGraph
from memdialect.analysis.effects import OpTable
from memdialect.analysis.sizes.polynomial import Polynomial, Symbol
from memdialect.analysis.sizes.ranges import ANYTHING, Range, Ranges, hull
from memdialect.analysis.sizes.symbolic import Symbolic
from memdialect.ir.affine import AFFINE_OPERATORS, LINEAR_KINDS, MAP_OPS
from memdialect.ir.arith import COMPARISONS, IntegerOp, integer_op
from memdialect.ir.ops import op_name

_INDEX_BITS = 32
"""An index has at least these. What would wrap round in them is taken to be unknown."""

# As signed integers of one bit.
_TRUE, _FALSE, _EITHER = Range(-1, -1), Range(0, 0), Range(-1, 0)

_BITWISE: dict[str, Callable[[int, int], int]] = {
    "and": int.__and__,
    "or": int.__or__,
    "xor": int.__xor__,
}


class IterationRanges(Ranges):
    """Range analysis while each of `counters` stays in the range given. `overall` has the rest."""

    def __init__(
        self,
        table: OpTable,
        graph: CallGraph,
        symbolic: Symbolic,
        overall: Ranges,
        counters: Mapping[SSAValue, Range],
    ) -> None:
        super().__init__(table, graph, symbolic, overall.index_bits)
        self.counters = counters
        self._overall = overall

    def narrowed(self, counters: Mapping[SSAValue, Range]) -> "IterationRanges":
        """The ranges inside some more loops."""
        known = {**self.counters, **counters}
        return IterationRanges(self._table, self._graph, self._symbolic, self._overall, known)

    def truth(self, condition: SSAValue) -> bool | None:
        """The value of a condition, if it is the same in all these iterations."""
        return _truth(self.of(condition))

    @override
    def _derive(self, symbol: Symbol) -> Generator[Symbol, Range, Range]:
        value, op = symbol.value, symbol.value.owner
        if symbol.dimension is None and value in self.counters:
            return self.counters[value]
        if symbol.dimension is None and isinstance(op, Operation):
            if op_name(op) in MAP_OPS:
                return (yield from self._result(op))
            bits = _bits(value)
            if bits and (arithmetic := integer_op(op)) and all(map(_bits, op.operands)):
                operands = yield from self._all(op.operands)
                found = _evaluate(arithmetic, operands) or (yield from self._result(op))
                return found if _fits(found, bits) else ANYTHING
        # Above all a phi, which may hold what another iteration has computed.
        return self._overall.of(Polynomial.of(symbol))

    @override
    def _fold_binary(
        self, kind: AffineBinaryOpKind, left: Polynomial | Range, right: Polynomial | Range
    ) -> Polynomial | Range:
        if kind not in LINEAR_KINDS:
            found = _divided(AFFINE_OPERATORS[kind], self._as_range(left), self._as_range(right))
            if found is not None:
                return found
        return super()._fold_binary(kind, left, right)


def _bits(value: SSAValue) -> int:
    """The width of a scalar integer, or 0."""
    if isinstance(value.type, IndexType):
        return _INDEX_BITS
    return value.type.bitwidth if isa(value.type, IntegerType) else 0


def _fits(found: Range, bits: int) -> bool:
    return -(1 << bits - 1) <= found.low and found.high < 1 << bits - 1


def _truth(condition: Range) -> bool | None:
    return bool(condition.low) if condition.low == condition.high else None


def _evaluate(op: IntegerOp, operands: list[Range]) -> Range | None:
    """The range of a result, where that can be told more exactly than for a whole loop."""
    left, right = operands[-2:] if operands[1:] else operands * 2
    bits = _bits(op.operands[-1])
    if op.kind == "select":
        if (choice := _truth(operands[0])) is not None:
            return left if choice else right
        return hull(operands[-2:])
    if bits == 1:
        return _logical(op.kind, _truth(left), _truth(right)) if op.kind in _BITWISE else ANYTHING
    if not (_fits(left, bits) and _fits(right, bits)):
        return ANYTHING
    if op.kind in COMPARISONS:
        if op.is_unsigned:
            left, right = _unsigned(left, bits), _unsigned(right, bits)
        return _compared(op.kind, left, right)
    if left.low < 0 or right.low < 0:
        return None
    if op.kind == "min":
        return Range(min(left.low, right.low), min(left.high, right.high))
    if op.kind in ("shl", "shr") and right.low == right.high < bits:
        power = Range(2**right.low, 2**right.low)
        return left.times(power) if op.kind == "shl" else _divided("div", left, power)
    if op.kind in _BITWISE and left.low == left.high and right.low == right.high:
        number = _BITWISE[op.kind](int(left.low), int(right.low))
        return Range(number, number)
    return _divided(op.kind, left, right)


def _logical(kind: str, left: bool | None, right: bool | None) -> Range:
    firsts, seconds = ((False, True) if each is None else (each,) for each in (left, right))
    results = {_BITWISE[kind](first, second) for first in firsts for second in seconds}
    return _EITHER if len(results) > 1 else _TRUE if results.pop() else _FALSE


def _unsigned(signed: Range, bits: int) -> Range:
    if signed.high < 0:
        return signed.plus(Range(1 << bits, 1 << bits))
    return signed if signed.low >= 0 else Range(0, (1 << bits) - 1)


def _compared(kind: str, left: Range, right: Range) -> Range:
    low, high = left.low - right.high, left.high - right.low
    # A comparison with zero has one outcome for each sign.
    signs = {(number > 0) - (number < 0) for number in (low, high, max(low, min(0, high)))}
    results = {getattr(operator, kind)(sign, 0) for sign in signs}
    return _EITHER if len(results) > 1 else _TRUE if results.pop() else _FALSE


def _divided(kind: str, left: Range, right: Range) -> Range | None:
    """A quotient or a remainder by a constant, of what is not negative."""
    divisor = right.low
    if left.low < 0 or not _fits(left, _INDEX_BITS) or not 0 < divisor == right.high:
        return None
    if kind in ("div", "floordiv"):
        return Range(left.low // divisor, left.high // divisor)
    if kind == "ceildiv":
        return Range(-(-left.low // divisor), -(-left.high // divisor))
    if kind == "rem" and left.low // divisor == left.high // divisor:
        return Range(left.low % divisor, left.high % divisor)
    return None
