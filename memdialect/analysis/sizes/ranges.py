"""Integer range analysis: the least and greatest value that an integer or an extent can take."""

import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

from xdsl.dialects.builtin import FixedBitwidthType
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from memdialect.analysis.call_graph import CallGraph
from memdialect.analysis.control_flow import possible_values
from memdialect.analysis.effects import OpTable
from memdialect.analysis.sizes.polynomial import Polynomial, Symbol
from memdialect.analysis.sizes.symbolic import Symbolic, add_or_multiply, depends_only_on_arguments
from memdialect.dialect.attributes import MAX_SHAPE, MAX_VALUE
from memdialect.ir.affine import LINEAR_KINDS, MAP_OPS, Applied, Index, applied_map, is_linear
from memdialect.ir.arith import COMPARISONS, DIVISIONS, IntegerOp, integer_op
from memdialect.ir.attributes import argument_attributes, integer, integers
from memdialect.ir.cfg import exits
from memdialect.ir.loops import Induction, inductions
from memdialect.ir.ops import op_name, parent_of
from memdialect.support.memo import Memo


class Range(NamedTuple):
    """A closed interval of signed integers. Either end may be infinite."""

    low: float
    high: float

    def plus(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)

    def times(self, other: "Range") -> "Range":
        products = [a and b and a * b for a in self for b in other]
        return Range(min(products), max(products))

    def divided(self, divisor: "Range", *, rounds_down: bool = False) -> "Range":
        """The range of a quotient. Unless it `rounds_down`, that allows for rounding either way."""
        if self.low < 0 or divisor.low < 1:
            return ANYTHING
        if self.high == math.inf:
            return _NOT_NEGATIVE
        return Range(0, self.high // divisor.low if rounds_down else -(-self.high // divisor.low))


ANYTHING = Range(-math.inf, math.inf)
_NOT_NEGATIVE = Range(0, math.inf)
_MODEST_FACTOR = 1 << 16
_Derivation: TypeAlias = Generator[Symbol, Range, Range]


def hull(ranges: Sequence[Range]) -> Range:
    """The least range that holds all of `ranges`. Of none, nothing is known."""
    return Range(min(r.low for r in ranges), max(r.high for r in ranges)) if ranges else ANYTHING


def affine_range(kind: AffineBinaryOpKind, left: Range, right: Range) -> Range:
    """The range of a binary affine expression."""
    match kind:
        case AffineBinaryOpKind.Add:
            return left.plus(right)
        case AffineBinaryOpKind.Mul:
            return left.times(right)
        case AffineBinaryOpKind.Mod if right.low > 0:
            return Range(0, min(right.high - 1, left.high if left.low >= 0 else math.inf))
        case _:
            return left.divided(right, rounds_down=kind is AffineBinaryOpKind.FloorDiv)


def declared_maximum(value: SSAValue, dimension: int | None) -> int | None:
    """The bound that the user put on an allocation or on a function's argument."""
    attributes: Mapping[str, Attribute] = {}
    if isinstance(value, OpResult):
        attributes = value.op.attributes
    elif isinstance(value, BlockArgument) and value.block.prev_block is None:
        attributes = argument_attributes(parent_of(value.block), value.index)
    if dimension is None:
        return integer(attributes.get(MAX_VALUE)) if isinstance(value, BlockArgument) else None
    shape = integers(attributes.get(MAX_SHAPE))
    return shape[dimension] if dimension < len(shape) else None


class Ranges:
    """The range of each index and extent, inferred and, with `uses_declarations`, as declared."""

    def __init__(
        self,
        table: OpTable,
        graph: CallGraph,
        symbolic: Symbolic,
        index_bits: int,
        uses_declarations: bool = True,
    ) -> None:
        self.index_bits = index_bits
        self._uses_declarations = uses_declarations
        self._table = table
        self._graph = graph
        self._symbolic = symbolic
        self._memo = Memo(self._derive, lambda _: ANYTHING)

    def of(self, index: Index | Polynomial) -> Range:
        if isinstance(index, Polynomial) and (number := index.constant) is not None:
            return Range(number, number)
        found = self._memo.run(self._range(index))
        return self._at_calls(index, found) if isinstance(index, Polynomial) else found

    def _at_calls(self, product: Polynomial, loose: Range) -> Range:
        """Narrow a range call by call: with `f(2, 100)` and `f(100, 2)`, a product is only 200."""
        symbols = product.symbols
        function = self._graph.function_with_argument(symbols[0].value) if symbols[1:] else None
        if function is None or not function.is_internal or len(function.callers) < 2:
            return loose
        if not depends_only_on_arguments(product, function):
            return loose
        ranges: list[Range] = []
        for call in function.callers:
            passed = self._symbolic.in_caller(product, function, call)
            ranges.append(loose if passed is None else self._memo.run(self._range(passed)))
        low, high = hull(ranges)
        return Range(max(low, loose.low), min(high, loose.high))

    def greatest(self, index: Index | Polynomial) -> int | None:
        """The upper bound of an index, if it has one."""
        high = self.of(index).high
        return None if high == math.inf else int(high)

    def greatest_shape(self, memref: SSAValue) -> list[int] | None:
        """An upper bound on every extent, declared or inferred."""
        shape: list[int] = []
        for dimension, extent in enumerate(self._symbolic.shape(memref)):
            bounds = (self.greatest(extent), declared_maximum(memref, dimension))
            if bounds == (None, None):
                return None
            shape.append(max(0, min(bound for bound in bounds if bound is not None)))
        return shape

    def trips(self, induction: Induction) -> int | None:
        """The most iterations that one induction variable can run for."""
        step = self.of(induction.step).low
        if step < 1 or (induction.unsigned and self.of(induction.variable).low < 0):
            return None
        distance = min(
            self._distance(lower, upper) for lower in induction.lower for upper in induction.upper
        )
        return None if distance == math.inf else max(0, int(-(-distance // step)))

    def trip_count(self, loop: Operation) -> int | None:
        """The most times that a counted loop can run its body."""
        counts = [self.trips(induction) for induction in inductions(loop) or ()]
        known = [count for count in counts if count is not None]
        return math.prod(known) if known and len(known) == len(counts) else None

    def _distance(self, lower: Index, upper: Index) -> float:
        if is_linear(lower) and is_linear(upper):
            return self.of(self._symbolic.of(upper) - self._symbolic.of(lower)).high
        return self.of(upper).high - self.of(lower).low

    def _range(self, index: Index | Polynomial) -> _Derivation:
        if isinstance(index, Applied) and not is_linear(index):
            # Once these are memoised, the fold needs no recursion.
            yield from self._all((*index.dimensions, *index.symbols))
            return self._as_range(index.fold(self._symbolic.of, self._fold_binary))
        total = Range(0, 0)
        polynomial = index if isinstance(index, Polynomial) else self._symbolic.of(index)
        for monomial, factor in polynomial.terms.items():
            term = Range(factor, factor)
            for symbol in monomial:
                term = term.times((yield symbol))
            total = total.plus(term)
        return total

    def _all(self, indices: Iterable[Index | Polynomial]) -> Generator[Symbol, Range, list[Range]]:
        """The ranges of values as the machine has them, after any wrap-around."""
        ranges: list[Range] = []
        for index in indices:
            found = yield from self._range(index)
            is_exact = self._fits(found) or isinstance(index, Applied) or self._cannot_wrap(index)
            ranges.append(found if is_exact else ANYTHING)
        return ranges

    def _fits(self, found: Range) -> bool:
        half = 1 << (self.index_bits - 1)
        return -half <= found.low and found.high < half

    def _cannot_wrap(self, index: int | SSAValue | Polynomial) -> bool:
        """Whether it is one symbol, or a modest multiple of extents, which memory bounds."""
        polynomial = index if isinstance(index, Polynomial) else self._symbolic.of(index)
        symbols = polynomial.symbols
        if len(symbols) == 1 and polynomial == Polynomial.of(symbols[0]):
            return True
        is_modest = all(abs(factor) < _MODEST_FACTOR for factor in polynomial.terms.values())
        return is_modest and all(symbol.dimension is not None for symbol in symbols)

    def _fold_binary(
        self, kind: AffineBinaryOpKind, left: Polynomial | Range, right: Polynomial | Range
    ) -> Polynomial | Range:
        """Linear parts stay polynomials, in which terms can cancel."""
        if kind in LINEAR_KINDS and isinstance(left, Polynomial) and isinstance(right, Polynomial):
            return add_or_multiply(kind, left, right)
        return affine_range(kind, self._as_range(left), self._as_range(right))

    def _as_range(self, part: Polynomial | Range) -> Range:
        return part if isinstance(part, Range) else self._memo.run(self._range(part))

    def _derive(self, symbol: Symbol) -> _Derivation:
        value, dimension = symbol.value, symbol.dimension
        if (sources := self._sources(value)) is not None:
            if dimension is None:
                ranges = yield from self._all(sources)
            else:
                ranges = yield from self._all(self._symbolic.extent(v, dimension) for v in sources)
            low, high = hull(ranges)
        elif dimension is not None:
            low, high = _NOT_NEGATIVE
        elif isinstance(value, BlockArgument):
            low, high = yield from self._induction_variable(value)
        else:
            assert isinstance(value, OpResult)
            low, high = yield from self._result(value.op)
        if isinstance(value.type, FixedBitwidthType):
            half = 1 << max(0, value.type.bitwidth - 1)
            if low < -half or high >= half:
                low, high = ANYTHING
        if self._uses_declarations and (declared := declared_maximum(value, dimension)) is not None:
            # The check at run time is unsigned.
            low, high = max(low, 0), min(high, declared)
        return Range(low if dimension is None else max(low, 0), high)

    def _sources(self, value: SSAValue) -> Sequence[SSAValue] | None:
        """The values that `value` is always one of, within its function or across calls."""
        if (values := possible_values(self._table, value)) is not None:
            return values
        if isinstance(value, OpResult):
            callee = self._graph.callee.get(value.op)
            if callee is None or callee.is_external:
                return None
            return [end.operands[value.index] for end in exits(callee.body)]
        function = self._graph.function_with_argument(value)
        if function is None or not function.is_internal:
            return None
        return [call.operands[cast(BlockArgument, value).index] for call in function.callers]

    def _induction_variable(self, value: BlockArgument) -> _Derivation:
        for induction in inductions(parent_of(value.block)) or ():
            if induction.variable is value:
                lowers = yield from self._all(induction.lower)
                uppers = yield from self._all(induction.upper)
                if induction.unsigned and any(each.low < 0 for each in lowers + uppers):
                    break
                low = max(each.low for each in lowers)
                high = min(each.high for each in uppers) - 1
                step = yield from self._range(induction.step)
                is_regular = step.low == step.high > 0 and all(r.low == r.high for r in lowers)
                if is_regular and low <= high < math.inf:
                    high -= (high - low) % step.low
                return Range(low, max(low, high))
        return ANYTHING

    def _result(self, op: Operation) -> _Derivation:
        if (name := op_name(op)) in MAP_OPS:
            ranges = yield from self._all(applied_map(op))
            choose = max if name == "affine.max" else min
            return Range(choose(r.low for r in ranges), choose(r.high for r in ranges))
        if (arithmetic := integer_op(op)) is None or arithmetic.kind in _WITHOUT_RANGE:
            return ANYTHING
        operands = yield from self._all(op.operands)
        found = _integer_range(arithmetic, operands[0], operands[-1])
        may_wrap = arithmetic.kind in ("add", "sub", "mul") and not self._fits(found)
        return ANYTHING if may_wrap else found


_WITHOUT_RANGE = {"or", "xor", "shl", *COMPARISONS}


def _integer_range(op: IntegerOp, left: Range, right: Range) -> Range:
    not_negative = [each for each in (left, right) if each.low >= 0]
    agrees_with_signed = not op.is_unsigned or len(not_negative) == 2
    match op.kind:
        case "cast" if agrees_with_signed:
            return left
        case "add":
            return left.plus(right)
        case "sub":
            return left.plus(Range(-right.high, -right.low))
        case "mul":
            return left.times(right)
        case "min" if not op.is_unsigned:
            return Range(min(left.low, right.low), min(left.high, right.high))
        case "max" if agrees_with_signed:
            return Range(max(left.low, right.low), max(left.high, right.high))
        case "min" | "and" if not_negative:
            return Range(0, min(each.high for each in not_negative))
        case "rem" if right.low > 0:
            return Range(0 if op.is_unsigned or left.low >= 0 else 1 - right.high, right.high - 1)
        case "shr" if len(not_negative) == 2:
            return left.divided(Range(2 ** min(right.low, 63), math.inf))
        case _:
            return left.divided(right) if op.kind in DIVISIONS else ANYTHING
