"""Affine expressions: folding over them, their linear form, and their application to values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

_T = TypeVar("_T")
_ADD, _MUL = AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul
_ZERO, _ONE = AffineConstantExpr(0), AffineConstantExpr(1)

LINEAR_KINDS = (_ADD, _MUL)
"""The binary operators other than division and modulo."""
AFFINE_OPERATORS = {
    _ADD: "add",
    _MUL: "mul",
    AffineBinaryOpKind.Mod: "rem",
    AffineBinaryOpKind.FloorDiv: "div",
    AffineBinaryOpKind.CeilDiv: "ceildiv",
}
"""The kind of `IntegerOp` that does the same as each, to what is not negative."""
MAP_OPS = ("affine.apply", "affine.min", "affine.max")


def fold_affine(
    expression: AffineExpr,
    leaf: Callable[[AffineExpr], _T],
    binary: Callable[[AffineBinaryOpKind, _T, _T], _T],
) -> _T:
    """Evaluate bottom-up, left to right. `leaf` gets each constant, dimension and symbol."""
    if not isinstance(expression, AffineBinaryOpExpr):
        return leaf(expression)
    left = fold_affine(expression.lhs, leaf, binary)
    return binary(expression.kind, left, fold_affine(expression.rhs, leaf, binary))


class LinearForm(NamedTuple):
    """An affine expression as a constant plus multiples of its dimensions."""

    factors: Mapping[int, int]
    """The factor of each dimension, in order of dimension. No factor is zero."""
    constant: int = 0

    @staticmethod
    def of(expression: AffineExpr) -> LinearForm | None:
        """The linear form of an expression that has no symbol, division or modulo."""
        return fold_affine(expression, _linear_leaf, _linear_binary)


def _linear_leaf(leaf: AffineExpr) -> LinearForm | None:
    if isinstance(leaf, AffineDimExpr):
        return LinearForm({leaf.position: 1})
    return LinearForm({}, leaf.value) if isinstance(leaf, AffineConstantExpr) else None


def _linear_binary(
    kind: AffineBinaryOpKind, left: LinearForm | None, right: LinearForm | None
) -> LinearForm | None:
    if left is None or right is None:
        return None
    if kind is _ADD:
        dimensions = sorted({*left.factors, *right.factors})
        factors = {d: left.factors.get(d, 0) + right.factors.get(d, 0) for d in dimensions}
        constant = left.constant + right.constant
    elif kind is _MUL and not (left.factors and right.factors):
        form, scale = (left, right.constant) if left.factors else (right, left.constant)
        factors = {d: factor * scale for d, factor in form.factors.items()}
        constant = form.constant * scale
    else:
        return None
    return LinearForm({d: factor for d, factor in factors.items() if factor}, constant)


@dataclass(frozen=True, eq=False)
class Applied:
    """An affine expression with the values of its dimensions and symbols."""

    expression: AffineExpr
    dimensions: tuple[SSAValue, ...]
    symbols: tuple[SSAValue, ...]

    def fold(
        self,
        leaf: Callable[[int | SSAValue], _T],
        binary: Callable[[AffineBinaryOpKind, _T, _T], _T],
    ) -> _T:
        """`fold_affine`, where `leaf` gets a constant's number or an operand's value."""
        return fold_affine(self.expression, lambda each: leaf(self._operand(each)), binary)

    def _operand(self, leaf: AffineExpr) -> int | SSAValue:
        if isinstance(leaf, AffineConstantExpr):
            return leaf.value
        if isinstance(leaf, AffineDimExpr):
            return self.dimensions[leaf.position]
        assert isinstance(leaf, AffineSymExpr)
        return self.symbols[leaf.position]


Index: TypeAlias = int | SSAValue | Applied
"""An index or a loop bound, as scf, memref and affine ops variously give it."""


def is_linear(index: Index) -> bool:
    """Whether an index has no affine division or modulo."""
    return not isinstance(index, Applied) or fold_affine(
        index.expression, lambda _: True, lambda kind, a, b: a and b and kind in LINEAR_KINDS
    )


def applied(affine_map: Attribute | None, operands: Sequence[SSAValue]) -> tuple[Applied, ...]:
    """Each result of an affine map attribute, applied to `operands`."""
    assert isinstance(affine_map, AffineMapAttr)
    split = affine_map.data.num_dims
    dimensions, symbols = tuple(operands[:split]), tuple(operands[split:])
    return tuple(Applied(result, dimensions, symbols) for result in affine_map.data.results)


def applied_map(op: Operation) -> tuple[Applied, ...]:
    """The results of the map of one of `MAP_OPS`."""
    return applied(op.get_attr_or_prop("map"), op.operands)


def combine(kind: AffineBinaryOpKind, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    """`lhs kind rhs`, with only those foldings that MLIR makes first."""
    if kind is _ADD or kind is _MUL:
        if isinstance(lhs, AffineConstantExpr):
            if isinstance(rhs, AffineConstantExpr):
                a, b = lhs.value, rhs.value
                return AffineConstantExpr(a + b if kind is _ADD else a * b)
            lhs, rhs = rhs, lhs
        if rhs == (_ZERO if kind is _ADD else _ONE):
            return lhs
    return AffineBinaryOpExpr(kind, lhs, rhs)
