"""A builder of sizes, allocations and views."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    IntegerAttr,
    MemRefType,
    StridedLayoutAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap

from memdialect.analysis.dependence.guards import BranchGuard, Guard
from memdialect.analysis.sizes.polynomial import Polynomial, Symbol
from memdialect.analysis.sizes.symbolic import Symbolic, is_speculatable
from memdialect.ir.affine import Applied, Index
from memdialect.ir.builder import IndexBuilder, Number
from memdialect.ir.loops import Induction
from memdialect.ir.memref import has_identity_layout, memref_type, row_major_strides, static_strides
from memdialect.ir.view_ops import dynamic_shape


def flat_type(element: Attribute, length: Number, space: Attribute) -> MemRefType:
    extent = length if isinstance(length, int) else DYNAMIC_INDEX
    return MemRefType(element, [extent], memory_space=space)


class StorageBuilder(IndexBuilder):
    """Adds symbolic sizes, allocations and views to the index arithmetic."""

    @cached_property
    def _symbols(self) -> dict[Symbol, SSAValue]:
        return {}

    def polynomial(self, size: Polynomial, symbolic: Symbolic | None = None) -> Number:
        """With `symbolic`, plain arithmetic behind a symbol is computed again from its inputs."""
        total: Number = 0
        for monomial, factor in size.terms.items():
            term: Number = 1
            for symbol in monomial:
                term = self.multiply(term, self._symbol(symbol, symbolic))
            total = self.add(total, self.multiply(term, factor))
        return total

    def guarded(self, size: Polynomial, guards: Sequence[Guard], symbolic: Symbolic) -> Number:
        """`size`, or zero if the code that asks for it will not run."""
        number = self.polynomial(size, symbolic)
        for guard in guards:
            if isinstance(guard, BranchGuard):
                condition = self.value(self.polynomial(guard.condition, symbolic), i1)
                number = self.select(condition, *((number, 0) if guard.value else (0, number)))
            else:
                bounds = (self.polynomial(p, symbolic) for p in (guard.lower, guard.upper))
                number = self.select(self.compare("slt", *bounds), number, 0)
        return number

    def _symbol(self, symbol: Symbol, symbolic: Symbolic | None) -> SSAValue:
        if symbol not in self._symbols:
            value = symbol.value
            if symbol.dimension is not None:
                value = self.result(memref.DimOp(value, self.value(symbol.dimension)), "dim")
            elif symbolic is not None and is_speculatable(value):
                op = cast(Operation, value.owner)
                operands = {
                    old: self.value(self.polynomial(symbolic.of(old), symbolic), old.type)
                    for old in op.operands
                }
                value = self.result(op.clone(operands))
            self._symbols[symbol] = value
        return self._symbols[symbol]

    def _index(self, index: Index) -> Number:
        if not isinstance(index, Applied):
            return index
        from xdsl.dialects import affine

        if isinstance(index.expression, AffineConstantExpr):
            return index.expression.value
        mapping = AffineMap(len(index.dimensions), len(index.symbols), (index.expression,))
        return self.result(affine.ApplyOp(index.dimensions + index.symbols, AffineMapAttr(mapping)))

    def iteration(self, induction: Induction) -> SSAValue:
        """How many iterations come before this one."""
        lower, *others = map(self._index, induction.lower)
        for other in others:
            lower = self.binary(arith.MaxSIOp, self.value(lower), other)
        return self.value(self.divide(self.subtract(induction.variable, lower), induction.step))

    def allocate(
        self, type_: MemRefType, sizes: Sequence[SSAValue], alignment: int | None
    ) -> SSAValue:
        asked = None if alignment is None else IntegerAttr(alignment, i64)
        return self.result(memref.AllocOp(sizes, (), type_, asked))

    def view(
        self, block: SSAValue, offset: Number, type_: MemRefType, sizes: Sequence[SSAValue] = ()
    ) -> SSAValue:
        """A memref with the identity layout, at an offset into a block of bytes."""
        block = self.in_space(block, type_.memory_space)
        operands = (block, self.value(offset), *sizes)
        return self.result(memref.ViewOp.create(operands=operands, result_types=[type_]))

    def in_space(self, block: SSAValue, space: Attribute) -> SSAValue:
        old = memref_type(block)
        if old.memory_space == space:
            return block
        new = MemRefType(old.element_type, old.shape, old.layout, space)
        return self.result(memref.MemorySpaceCastOp(block, new))

    def reshape(self, flat: SSAValue, type_: MemRefType, sizes: Sequence[SSAValue]) -> SSAValue:
        """A memref of an identity or strided layout that starts where `flat` does."""
        if flat.type == type_ and not sizes:
            return flat
        shape, strided = dynamic_shape(type_, sizes), static_strides(type_, any_offset=True)
        assert strided or has_identity_layout(type_)
        strides, offset = strided or (row_major_strides(shape, 1, self.multiply), 0)
        if offset < 0:
            # MLIR takes a negative offset in a type or as an operand, but not as an attribute.
            layout = StridedLayoutAttr(cast(StridedLayoutAttr, type_.layout).strides, None)
            loose = MemRefType(type_.element_type, type_.shape, layout, type_.memory_space)
            view = memref.ReinterpretCastOp.from_dynamic(
                flat, [self.value(offset)], shape, strides, loose
            )
            return self.result(memref.CastOp.get(self.result(view), type_))
        return self.result(
            memref.ReinterpretCastOp.from_dynamic(flat, [offset], shape, strides, type_)
        )
