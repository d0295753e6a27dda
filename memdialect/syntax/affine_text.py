"""Affine expressions to and from text. xDSL's own parser rewrites them and refuses `d0 * s0`."""

from collections.abc import Callable, Sequence

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)

from memdialect.ir.affine import combine
from memdialect.syntax.limits import MAX_NESTING
from memdialect.syntax.token_reader import TokenReader

_ADD, _MUL = AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul
_PRODUCTS = {kind.get_token(): kind for kind in AffineBinaryOpKind if kind is not _ADD}
_ZERO = AffineConstantExpr(0)


def _negate(expr: AffineExpr) -> AffineExpr:
    match expr:
        case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, factor, AffineConstantExpr(value)):
            return combine(_MUL, factor, AffineConstantExpr(-value))
        case _:
            return combine(_MUL, expr, AffineConstantExpr(-1))


def _has_dimension(expr: AffineExpr) -> bool:
    return any(isinstance(part, AffineDimExpr) for part in expr.dfs())


def read_expr(reader: TokenReader, read_variable: Callable[[], AffineExpr]) -> AffineExpr:
    # A long sum is as deep a tree as nested brackets are, so each result comes with its depth.
    def checked(depth: int) -> int:
        if depth > MAX_NESTING:
            reader.raise_error(f"affine expression is nested more than {MAX_NESTING} levels deep")
        return depth

    def atom(level: int) -> tuple[AffineExpr, int]:
        if reader.accept("("):
            inner = total(checked(level + 1))
            reader.require(")")
            return inner
        if reader.accept("-"):
            expr, depth = atom(checked(level + 1))
            return _negate(expr), depth + 1
        if reader.token.text[:1].isdigit():
            return AffineConstantExpr(reader.integer()), 0
        return read_variable(), 0

    def product(level: int) -> tuple[AffineExpr, int]:
        lhs, depth = atom(level)
        while kind := _PRODUCTS.get(reader.token.text):
            position = reader.advance().start
            rhs, other = atom(level)
            if _has_dimension(rhs) and (kind is not _MUL or _has_dimension(lhs)):
                reader.raise_error("expression is not affine", position)
            lhs, depth = combine(kind, lhs, rhs), checked(max(depth, other) + 1)
        return lhs, depth

    def total(level: int) -> tuple[AffineExpr, int]:
        lhs, depth = product(level)
        while (sign := reader.token.text) in ("+", "-"):
            reader.advance()
            rhs, other = product(level)
            lhs = combine(_ADD, lhs, rhs if sign == "+" else _negate(rhs))
            depth = checked(max(depth, other) + 1)
        return lhs, depth

    return total(0)[0]


def _read_space(reader: TokenReader) -> tuple[int, int, Callable[[], AffineExpr]]:
    """The numbers of dimensions and symbols in `(i, j)[n]`, and a reader of expressions in them."""
    dims = reader.bracketed("(", reader.parse_identifier, ")")
    symbols = reader.bracketed("[", reader.parse_identifier, "]") if reader.at("[") else []
    known: dict[str, AffineExpr] = {name: AffineDimExpr(i) for i, name in enumerate(dims)}
    known |= {name: AffineSymExpr(i) for i, name in enumerate(symbols)}
    if len(known) != len(dims) + len(symbols):
        reader.raise_error("a dimension or symbol is declared twice")

    def read_variable() -> AffineExpr:
        if reader.token.text not in known:
            reader.fail_expecting("a declared dimension or symbol")
        return known[reader.advance().text]

    return len(dims), len(symbols), lambda: read_expr(reader, read_variable)


def read_map(reader: TokenReader) -> AffineMap:
    dims, symbols, expr = _read_space(reader)
    reader.require("->")
    return AffineMap(dims, symbols, tuple(reader.bracketed("(", expr, ")")))


def read_set(reader: TokenReader) -> AffineSet:
    dims, symbols, expr = _read_space(reader)

    def constraint() -> AffineConstraintExpr:
        lhs = expr()
        if reader.token.text not in ("<", ">", "="):
            reader.fail_expecting("'>=', '<=' or '=='")
        relation = reader.advance().text
        reader.require("=")
        lhs, rhs = (expr(), lhs) if relation == "<" else (lhs, expr())
        kind = AffineConstraintKind.eq if relation == "=" else AffineConstraintKind.ge
        return AffineConstraintExpr(
            kind, combine(_ADD, lhs, _negate(rhs)), _ZERO, canonicalize=False
        )

    reader.require(":")
    return AffineSet(dims, symbols, tuple(reader.bracketed("(", constraint, ")")))


def expr_text(expr: AffineExpr, dims: Sequence[str], symbols: Sequence[str]) -> str:
    def operand(expr: AffineExpr) -> str:
        return f"({text(expr)})" if isinstance(expr, AffineBinaryOpExpr) else text(expr)

    def term(expr: AffineExpr) -> str:
        is_sum = isinstance(expr, AffineBinaryOpExpr) and expr.kind is _ADD
        return f"({text(expr)})" if is_sum else text(expr)

    def is_negative(expr: AffineExpr) -> bool:
        if isinstance(expr, AffineBinaryOpExpr) and expr.kind is _MUL:
            expr = expr.rhs
        return isinstance(expr, AffineConstantExpr) and expr.value < 0

    def text(expr: AffineExpr) -> str:
        match expr:
            case AffineDimExpr(position):
                return dims[position]
            case AffineSymExpr(position):
                return symbols[position]
            case AffineBinaryOpExpr(AffineBinaryOpKind.Add, lhs, rhs):
                if is_negative(rhs):
                    return f"{text(lhs)} - {term(_negate(rhs))}"
                return f"{text(lhs)} + {term(rhs)}"
            case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, lhs, AffineConstantExpr(-1)):
                return f"-{operand(lhs)}"
            case AffineBinaryOpExpr(kind, lhs, rhs):
                return f"{operand(lhs)} {kind.get_token()} {operand(rhs)}"
            case _:
                return str(expr)

    return text(expr)


def _space_text(space: AffineMap | AffineSet) -> tuple[str, list[str], list[str]]:
    dims = [f"d{i}" for i in range(space.num_dims)]
    symbols = [f"s{i}" for i in range(space.num_symbols)]
    return f"({', '.join(dims)})" + (f"[{', '.join(symbols)}]" if symbols else ""), dims, symbols


def map_text(affine_map: AffineMap) -> str:
    space, dims, symbols = _space_text(affine_map)
    return f"{space} -> ({', '.join(expr_text(e, dims, symbols) for e in affine_map.results)})"


def set_text(affine_set: AffineSet) -> str:
    space, dims, symbols = _space_text(affine_set)
    constraints = (
        f"{expr_text(c.lhs, dims, symbols)} {c.kind.value} {expr_text(c.rhs, dims, symbols)}"
        for c in affine_set.constraints
    )
    return f"{space} : ({', '.join(constraints)})"
