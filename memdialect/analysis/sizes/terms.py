"""Arithmetic on quantities that are mostly plain numbers, and sometimes polynomials."""

from typing import TypeAlias

from memdialect.analysis.sizes.polynomial import Monomial, Polynomial, Symbol

Term: TypeAlias = int | Polynomial
"""A constant is always an `int`, so that equal terms compare equal."""


def term(polynomial: Polynomial) -> Term:
    """A polynomial in the normal form of a `Term`."""
    constant = polynomial.constant
    return polynomial if constant is None else constant


def plus(left: Term, right: Term) -> Term:
    if not isinstance(left, int):
        return term(left + right)
    return right + left if left else right


def minus(left: Term, right: Term) -> Term:
    return plus(left, times(right, -1))


def times(left: Term, right: Term) -> Term:
    if isinstance(left, int):
        return left * right if isinstance(right, int) else term(right * left)
    return term(left * right)


def symbols(value: Term | None) -> list[Symbol]:
    return value.symbols if isinstance(value, Polynomial) else []


def quotient(dividend: Term, divisor: Term) -> Term | None:
    """The exact quotient, if the divisor is a single product and leaves no remainder."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor if divisor and dividend % divisor == 0 else None
    if dividend == divisor:
        return 1
    products = Polynomial.of(divisor).terms
    if len(products) != 1:
        return None
    ((factors, scale),) = products.items()
    divided: dict[Monomial, int] = {}
    for monomial, factor in Polynomial.of(dividend).terms.items():
        rest = list(monomial)
        for symbol in factors:
            if symbol not in rest:
                return None
            rest.remove(symbol)
        if factor % scale:
            return None
        divided[tuple(rest)] = factor // scale
    return term(Polynomial(divided))


def separate(value: Term, variable: Symbol) -> tuple[Term, Term] | None:
    """`value` as `slope * variable + rest`, or None if it has a higher power of `variable`."""
    if isinstance(value, int):
        return 0, value
    slope: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, factor in value.terms.items():
        power = monomial.count(variable)
        if power > 1:
            return None
        if power:
            slope[tuple(symbol for symbol in monomial if symbol is not variable)] = factor
        else:
            rest[monomial] = factor
    return (term(Polynomial(slope)), term(Polynomial(rest))) if slope else (0, value)
