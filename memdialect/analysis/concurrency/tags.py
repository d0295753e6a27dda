"""The tags of transfers, as symbolic expressions that are equal only if their values are."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

from xdsl.dialects.builtin import IndexType, i1, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from memdialect.ir.affine import AFFINE_OPERATORS, Applied, Index, applied, applied_map
from memdialect.ir.arith import COMPARISONS, IntegerOp, integer_op
from memdialect.ir.ops import constant_value, op_name
from memdialect.support.units import is_power_of_two

Expression: TypeAlias = "int | SSAValue | tuple[str, tuple[Expression, ...]]"

_MAX_DEPTH = 8
_MAX_RING_LENGTH = 8
_NUMBERS = (IndexType(), i32, i64)
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "rem": int.__mod__,
    "div": int.__floordiv__,
    **{kind: getattr(int, f"__{kind}__") for kind in ("mul", "and", "xor", *COMPARISONS)},
}


def combine(kind: str, operands: Sequence[Expression]) -> Expression:
    """Build an expression in normal form, so that `(i + 3) % 2` equals `(i + 1) % 2`."""
    match kind, operands:
        case "add", [int(left), int(right)]:
            return left + right
        case "add", [int(left), right]:
            return combine("add", (right, left))
        case "add", [("add", (base, int(first))), int(second)]:
            return combine("add", (base, first + second))
        case "add", [base, 0]:
            return base
        case "sub", [left, int(right)]:
            return combine("add", (left, -right))
        case "div", [base, 1]:
            return base
        case "div", [("add", (base, int(offset))), int(by)] if by > 0 and offset % by == 0:
            return combine("add", (combine("div", (base, by)), offset // by))
        case "rem", [("add", (("rem", (base, inner)), int(offset))), modulus] if inner == modulus:
            return combine("rem", (combine("add", (base, offset)), modulus))
        case "rem", [("add", (base, int(offset))), int(modulus)] if modulus > 0:
            return "rem", (combine("add", (base, offset % modulus)), modulus)
        case "select", [int(condition), if_true, if_false]:
            return if_true if condition else if_false
        # Signed and unsigned arithmetic agree on what is small and not negative.
        case _, [int(left), int(right)] if kind in _FOLDS and min(left, right) >= 0:
            if (right or kind not in ("rem", "div")) and left * right < 1 << 31:
                return int(_FOLDS[kind](left, right))
        case _:
            pass
    return kind, tuple(operands)


def _split(expression: Expression) -> "tuple[Expression | None, int]":
    """Its symbolic part, and the number that is added to that."""
    match expression:
        case int():
            return None, expression
        case "add", (base, int(offset)):
            return base, offset
        case _:
            return expression, 0


def implies_less(condition: Expression, holds: bool, small: Expression, large: Expression) -> bool:
    """Whether `small < large` follows if `condition` is as `holds` says."""
    match condition:
        case ("lt" | "le" | "gt" | "ge") as kind, (left, right):
            if (kind in ("gt", "ge")) == holds:
                left, right = right, left
            slack = 0 if (kind in ("lt", "gt")) == holds else 1
            (a, i), (b, j), (x, m), (y, n) = map(_split, (left, right, small, large))
            return (a, b) == (x, y) and i - j - slack >= m - n
        case _:
            return False


def conjuncts(condition: Expression) -> Iterator[Expression]:
    """A condition, and all those that it is the `and` of."""
    yield condition
    if isinstance(condition, tuple) and condition[0] == "and":
        yield from (part for operand in condition[1] for part in conjuncts(operand))


def rewritten(
    expression: Expression,
    replacements: Mapping[Expression, Expression],
    is_stale: Callable[[SSAValue], bool],
) -> "Expression | None":
    """`expression` with the replacements made, or None if a stale value is left in it."""
    if expression in replacements:
        return replacements[expression]
    if isinstance(expression, int):
        return expression
    if not isinstance(expression, tuple):
        return None if is_stale(expression) else expression
    operands = [rewritten(operand, replacements, is_stale) for operand in expression[1]]
    return None if None in operands else combine(expression[0], cast(list[Expression], operands))


class Ring(NamedTuple):
    """A value that a loop counts on modulo `length`, as it does the stage of a pipeline."""

    first: int
    length: int

    def after(self, iterations: Expression) -> Expression:
        return combine("rem", (combine("add", (iterations, self.first)), self.length))


class Evaluator:
    """Turns values into expressions. `bound` holds the present ones of some phis and counters."""

    def __init__(self) -> None:
        self.bound: dict[SSAValue, Expression] = {}

    def of(self, index: Index, depth: int = _MAX_DEPTH) -> Expression:
        if isinstance(index, int):
            return index
        if isinstance(index, Applied):
            return index.fold(lambda leaf: self.of(leaf, depth), _combine_affine)
        if index in self.bound:
            return self.bound[index]
        if (number := constant_value(index)) is not None:
            return number & 1 if index.type == i1 else number
        op = index.owner
        if not depth or not isinstance(op, Operation):
            return index
        name = op_name(op)
        if name == "affine.apply":
            return self.of(applied_map(op)[0], depth - 1)
        if name == "memref.cast":
            return self.of(op.operands[0], depth - 1)
        if (arithmetic := integer_op(op)) is None or not _is_exact(arithmetic, index):
            return index
        operands = [self.of(operand, depth - 1) for operand in op.operands]
        match arithmetic.kind, operands:
            case "cast", [number]:
                return combine("rem", (number, 2)) if index.type == i1 else number
            case "and", [other, int(mask)] | [int(mask), other] if is_power_of_two(mask + 1):
                if index.type == i1 or not mask:
                    return other if mask else 0
                return combine("rem", (other, mask + 1))
            case "lt" | "le" | "gt" | "ge", _ if arithmetic.is_unsigned:
                # `i < n - 2` holds for every `i` if the subtraction wraps round.
                if any(base is not None and n < 0 for base, n in map(_split, operands)):
                    return index
            case _:
                pass
        return combine(arithmetic.kind, operands)

    def rings(self, carried: Iterable[tuple[SSAValue, SSAValue, SSAValue]]) -> dict[SSAValue, Ring]:
        """The rings among a loop's phis, each of which is given with its first and next value."""
        found: dict[SSAValue, Ring] = {}
        starts = [(phi, self.of(first), following) for phi, first, following in carried]
        # One may be computed from another, as the stage to fill is from the stage to read.
        for phi, first, following in starts * 2:
            if isinstance(first, int) and first >= 0 and phi not in found:
                rings = (Ring(first, n) for n in range(max(first + 1, 2), _MAX_RING_LENGTH + 1))
                proved = (r for r in rings if self._goes_round(found | {phi: r}, r, following))
                if (ring := next(proved, None)) is not None:
                    found[phi] = ring
        return found

    def _goes_round(
        self, assumed: Mapping[SSAValue, Ring], ring: Ring, following: SSAValue
    ) -> bool:
        """The step of an induction, tried for each state that the assumed rings can be in."""
        evaluator = Evaluator()
        for count in range(math.lcm(*(each.length for each in assumed.values()))):
            evaluator.bound = {phi: each.after(count) for phi, each in assumed.items()}
            if evaluator.of(following) != ring.after(count + 1):
                return False
        return True

    def tag(self, op: Operation, operands: Sequence[SSAValue]) -> Expression:
        indices: Sequence[Index] = operands
        if (tag_map := op.get_attr_or_prop("tag_map")) is not None:
            indices = (operands[0], *applied(tag_map, operands[1:]))
        parts = tuple(map(self.of, indices))
        return parts[0] if len(parts) == 1 else ("tag", parts)


def _combine_affine(kind: AffineBinaryOpKind, left: Expression, right: Expression) -> Expression:
    return combine(AFFINE_OPERATORS[kind], (left, right))


def _is_exact(op: IntegerOp, result: SSAValue) -> bool:
    """Whether `combine` models `op`. Narrow integers wrap round too soon to count as numbers."""
    if op.kind in ("select", "and", "xor"):
        return True
    is_modelled = op.kind in _FOLDS or op.kind in ("add", "sub", "cast")
    return is_modelled and op.operands[0].type in _NUMBERS and result.type in (*_NUMBERS, i1)
