"""Index values and memref extents as polynomials, so that sizes can be compared."""

import itertools
from collections.abc import Generator, Sequence
from typing import TypeAlias, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from memdialect.analysis.call_graph import CallGraph, Function
from memdialect.analysis.control_flow import incoming
from memdialect.analysis.effects import OpTable
from memdialect.analysis.sizes.polynomial import Polynomial, Symbol
from memdialect.ir.affine import Applied, Index, applied_map, is_linear
from memdialect.ir.arith import DIVISIONS, IntegerOp, integer_op
from memdialect.ir.cfg import exits
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import (
    constant_value,
    defining_name,
    defining_operands,
    nested_ops,
    op_name,
    select_choices,
)
from memdialect.ir.values import defined_values
from memdialect.ir.view_ops import dynamic_shape, view_op
from memdialect.support.memo import Memo

_Question: TypeAlias = tuple[SSAValue, int | None]
_Derivation: TypeAlias = Generator[_Question, Polynomial, Polynomial]
_PartialDerivation: TypeAlias = Generator[_Question, Polynomial, Polynomial | None]

# Repeated squaring would otherwise take exponential time.
_MAX_TERMS = 32
_MAX_DEGREE = 8
_MAX_FACTOR = 1 << 63


def given_extent(value: SSAValue, dimension: int) -> int | SSAValue | tuple[SSAValue, int] | None:
    """One extent of a memref, as its op gives it: a number, an operand, or another's extent."""
    shape = memref_type(value).get_shape()
    if shape[dimension] != DYNAMIC_INDEX:
        return shape[dimension]
    name, view = defining_name(value), view_op(value.owner)
    if name in ("memref.alloc", "memref.alloca", "mem.buffer"):
        # The storage of a `mem.buffer` comes before its extents.
        extents = defining_operands(value)[name == "mem.buffer" :]
        return dynamic_shape(memref_type(value), extents)[dimension]
    if name == "bufferization.clone" or (view is not None and view.kind == "cast"):
        source = defining_operands(value)[0]
        return (source, dimension) if is_memref(source.type) else None
    return view.sizes[dimension] if view is not None and view.sizes else None


def is_speculatable(value: SSAValue) -> bool:
    """Whether `value` is integer arithmetic that cannot trap, and so may be recomputed anywhere."""
    if (op := integer_op(value.owner)) is None or op.kind == "shl":
        return False
    if not all(isinstance(each.type, IndexType | IntegerType) for each in (value, *op.operands)):
        return False
    may_trap = op.kind in DIVISIONS or op.kind in ("rem", "shr")
    return not may_trap or (constant_value(op.operands[1]) or 0) > 0


class Symbolic:
    """Symbolic evaluation of indices and extents. What it cannot see through is a `Symbol`."""

    def __init__(self, table: OpTable, graph: CallGraph) -> None:
        self._table = table
        self._graph = graph
        self._symbols: dict[_Question, Symbol] = {}
        self._first_of_kind: dict[tuple[object, ...], _Question] = {}
        self._serials = itertools.count()
        self._memo = Memo(self._derive, self._opaque)
        self._same_as: dict[_Question, SSAValue] = {}
        self._resolve_phi_extents()

    def of(self, index: Index) -> Polynomial:
        """The polynomial of an index, which must be linear if it is an affine expression."""
        if isinstance(index, int):
            return Polynomial.of(index)
        if isinstance(index, Applied):
            return index.fold(self.of, add_or_multiply)
        return self._ask((index, None))

    def extent(self, memref: SSAValue, dimension: int) -> Polynomial:
        return self._ask((memref, dimension))

    def shape(self, memref: SSAValue) -> list[Polynomial]:
        return [
            self.extent(memref, dimension) if extent == DYNAMIC_INDEX else Polynomial.of(extent)
            for dimension, extent in enumerate(memref_type(memref).get_shape())
        ]

    def in_caller(self, size: Polynomial, callee: Function, call: Operation) -> Polynomial | None:
        """A polynomial over the callee's arguments, in terms of what `call` passes."""
        if not depends_only_on_arguments(size, callee):
            return None
        return size.substitute(lambda symbol: self._ask(_passed(symbol, call)))

    def _ask(self, question: _Question) -> Polynomial:
        if (number := constant_value(question[0])) is not None:
            return Polynomial.of(number)
        return self._memo(question)

    def _opaque(self, question: _Question) -> Polynomial:
        if question not in self._symbols:
            self._symbols[question] = Symbol(*question, next(self._serials))
        return Polynomial.of(self._symbols[question])

    def _resolve_phi_extents(self) -> None:
        """
        Find the block arguments and region results whose extent is the same on every incoming edge.
        Assume it of all, then drop those for which it fails, until none does.
        """
        sources: dict[_Question, list[SSAValue]] = {}
        for function in self._graph.bottom_up():
            for op in (op for op in (function.op, *nested_ops(function.op)) if op.regions):
                for value in defined_values(op):
                    shape = value.type.get_shape() if is_memref(value.type) else ()
                    if DYNAMIC_INDEX in shape and (edges := incoming(self._table, value)):
                        for dimension in (i for i, n in enumerate(shape) if n == DYNAMIC_INDEX):
                            sources[value, dimension] = [edge.value for edge in edges]
        self._same_as = {question: values[0] for question, values in sources.items()}
        while True:
            self._memo.forget()
            failed = [
                question
                for question in self._same_as
                if len({self._memo((v, question[1])) for v in sources[question]}) > 1
            ]
            if not failed:
                return
            for question in failed:
                del self._same_as[question]

    def _derive(self, question: _Question) -> _Derivation:
        value, dimension = question
        found = yield from (
            self._derive_value(value)
            if dimension is None
            else self._derive_extent(value, dimension)
        )
        if found is None and dimension is None and is_speculatable(value):
            # The same op on equal operands is the same symbol.
            op = cast(Operation, value.owner)
            key: list[object] = [op_name(op), value.type, *op.properties.items()]
            for operand in op.operands:
                key += [operand.type, (yield operand, None)]
            return self._opaque(self._first_of_kind.setdefault(tuple(key), question))
        if (
            found is None
            or len(found.terms) > _MAX_TERMS
            or any(len(m) > _MAX_DEGREE or abs(n) >= _MAX_FACTOR for m, n in found.terms.items())
        ):
            return self._opaque(question)
        return found

    def _derive_value(self, value: SSAValue) -> _PartialDerivation:
        if (number := constant_value(value)) is not None:
            return Polynomial.of(number)
        # Narrower integers may wrap round.
        if not isinstance(value, OpResult) or not isinstance(value.type, IndexType):
            return None
        op = value.op
        if (arithmetic := integer_op(op)) is not None:
            return (yield from self._derive_arithmetic(arithmetic))
        operands = op.operands
        match op_name(op):
            case "affine.apply" if is_linear(result := applied_map(op)[0]):
                # Once these are memoised, `of` needs no recursion.
                for operand in operands:
                    yield operand, None
                return self.of(result)
            case "memref.dim" if is_memref(operands[0].type):
                dimension = constant_value(operands[1])
                if dimension is not None and 0 <= dimension < len(memref_type(operands[0]).shape):
                    return (yield operands[0], dimension)
                return None
            case "memref.extract_strided_metadata":
                if 0 <= value.index - 2 < len(memref_type(operands[0]).shape):
                    return (yield operands[0], value.index - 2)
                return None
            case _:
                return None

    def _derive_arithmetic(self, op: IntegerOp) -> _PartialDerivation:
        left, right = op.operands[0], op.operands[-1]
        match op.kind:
            case "add":
                return (yield left, None) + (yield right, None)
            case "sub":
                return (yield left, None) - (yield right, None)
            case "mul":
                return (yield left, None) * (yield right, None)
            case "shl" if 0 < (shift := constant_value(right) or 0) < 63:
                return (yield left, None) * (1 << shift)
            case "div" if (divisor := constant_value(right) or 0) > 0:
                # Exact only for a sum of extents, which cannot be negative.
                terms = (yield left, None).terms
                divides = all(n > 0 and n % divisor == 0 for n in terms.values())
                if divides and all(s.dimension is not None for each in terms for s in each):
                    return Polynomial({m: n // divisor for m, n in terms.items()})
                return None
            case "select" | "min" | "max":
                return (yield from self._common([(v, None) for v in op.operands[-2:]]))
            case _:
                return None

    def _derive_extent(self, value: SSAValue, dimension: int) -> _PartialDerivation:
        given = given_extent(value, dimension)
        if isinstance(given, int):
            return Polynomial.of(given)
        if given is not None:
            return (yield given if isinstance(given, tuple) else (given, None))
        if (source := self._same_as.get((value, dimension))) is not None:
            return (yield source, dimension)
        if not isinstance(value, OpResult):
            return None
        op = value.op
        if choices := select_choices(value):
            return (yield from self._common([(v, dimension) for v in choices]))
        if (view := view_op(op)) is not None and view.kind == "collapse":
            product = Polynomial.of(1)
            for inner in view.groups[dimension]:
                product *= yield op.operands[0], inner
            return product
        callee = self._graph.callee.get(op)
        if callee is None or callee.is_external or callee.is_recursive:
            return None
        returned = [(end.operands[value.index], dimension) for end in exits(callee.body)]
        inside = yield from self._common(returned)
        if inside is None or not depends_only_on_arguments(inside, callee):
            return None
        passed: dict[Symbol, Polynomial] = {}
        for symbol in inside.symbols:
            passed[symbol] = yield _passed(symbol, op)
        return inside.substitute(passed.__getitem__)

    def _common(self, questions: Sequence[_Question]) -> _PartialDerivation:
        """The polynomial that all of `questions` have, if they agree."""
        answers: set[Polynomial] = set()
        for question in questions:
            answers.add((yield question))
        return answers.pop() if len(answers) == 1 else None


def add_or_multiply(kind: AffineBinaryOpKind, left: Polynomial, right: Polynomial) -> Polynomial:
    """Apply one of the linear affine operators."""
    return left + right if kind is AffineBinaryOpKind.Add else left * right


def depends_only_on_arguments(size: Polynomial, function: Function) -> bool:
    return all(symbol.value.owner is function.body.first_block for symbol in size.symbols)


def _passed(symbol: Symbol, call: Operation) -> _Question:
    return call.operands[cast(BlockArgument, symbol.value).index], symbol.dimension
