"""The offset and strides of each view, relative to the memref that it is a view of."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, OpResult, SSAValue

from memdialect.analysis.program import Program
from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.analysis.sizes.terms import Term, plus, symbols, term, times
from memdialect.dialect import BufferOp, LendOp
from memdialect.ir.affine import Index
from memdialect.ir.cfg import exits
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type, row_major_strides
from memdialect.ir.ops import constant_value, defining_operands, op_name
from memdialect.ir.view_ops import view_op

# Each call that is looked into takes some of Python's stack.
_MAX_CALLS = 32


class View(NamedTuple):
    """A strided layout, in bytes from the start of `root`, as if that had the identity layout."""

    root: SSAValue
    """A buffer or an argument, or else the last value that could not be seen through."""
    width: int
    """The size of an element."""
    shape: tuple[Term, ...]
    strides: tuple[Term, ...]
    offset: Term = 0
    base: Term = 0
    """The part of `offset` that a `reinterpret_cast` keeps."""

    @property
    def size(self) -> Term:
        return reduce(times, self.shape, self.width)

    @property
    def is_contiguous(self) -> bool:
        dense = row_major_strides(self.shape, self.width, times)
        return self.strides == dense or all(
            extent == 1 or stride == wanted
            for extent, stride, wanted in zip(self.shape, self.strides, dense, strict=True)
        )


class Views:
    """The `View` of each memref value, with symbolic sizes."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._views: dict[SSAValue, View | None] = {}
        self._calls_open = 0

    def of(self, value: SSAValue) -> View | None:
        """The view of a ranked memref whose elements have a known size."""
        views = self._views
        if value in views:
            return views[value]
        chain = [value]
        while (source := self.source(chain[-1])) is not None and source not in views:
            chain.append(source)
        view = None if source is None else views[source]
        for current in reversed(chain):
            derived = view and self._view_of(view, current)
            view = views[current] = derived or self._new_root(current)
        return view

    def of_root(self, root: SSAValue) -> View:
        """The view of a value that is the root of some view."""
        view = self.of(root)
        assert view is not None
        return view

    def source(self, value: SSAValue) -> SSAValue | None:
        """The operand that `value` is a view of."""
        op = value.owner
        is_view = isinstance(op, Operation) and self.program.table.is_view(op)
        return defining_operands(value)[0] if is_view else None

    def memref_source(self, value: SSAValue) -> SSAValue | None:
        """The same, but not for the offset, sizes or strides that a view op may also give."""
        return self.source(value) if value.type.name.endswith("memref") else None

    def is_view_of(self, value: SSAValue | None, root: SSAValue) -> bool:
        """Whether `value` is `root`, or is made of it by view ops alone."""
        while value is not None and value is not root:
            value = self.memref_source(value)
        return value is root

    def users(self, value: SSAValue) -> dict[Operation, list[int]]:
        """
        The ops that take `value` or a view of it, for more than a view or an extent, each with the
        positions of those operands.
        """
        users: dict[Operation, list[int]] = {}
        values = [value]
        for current in values:
            for use in current.uses:
                op = use.operation
                if op.results and self.source(op.results[0]) is current:
                    values += op.results[:1] if use.index == 0 else ()
                elif op_name(op) != "memref.dim":
                    users.setdefault(op, []).append(use.index)
        return users

    def whole(self, value: SSAValue) -> SSAValue | None:
        """The root of `value`, if `value` covers all of its bytes, in their order."""
        view = self.of(value)
        if view is None or view.root is value:
            return view and value
        is_whole = view.offset == 0 and view.size == self.of_root(view.root).size
        return view.root if is_whole and view.is_contiguous else None

    def index(self, index: Index) -> Term:
        if isinstance(index, SSAValue) and (number := constant_value(index)) is not None:
            return number
        return index if isinstance(index, int) else term(self.program.symbolic.of(index))

    def is_not_negative(self, value: Term, root: SSAValue) -> bool:
        """Whether `value` is provably not negative, given that no extent of `root` is."""
        if isinstance(value, int):
            return value >= 0
        view = self.of_root(root)
        if value in view.shape:
            return True
        extents = {
            symbols(extent)[0]
            for extent in view.shape
            if not isinstance(extent, int) and extent == Polynomial.of(symbols(extent)[0])
        }
        ranges = self.program.ranges
        return ranges.of(value).low >= 0 or (
            all(factor > 0 for factor in value.terms.values())
            and all(s in extents or ranges.of(Polynomial.of(s)).low >= 0 for s in value.symbols)
        )

    def _shape(self, value: SSAValue) -> tuple[Term, ...]:
        shape = memref_type(value).get_shape()
        if DYNAMIC_INDEX in shape:
            return tuple(map(term, self.program.symbolic.shape(value)))
        return shape

    def _new_root(self, value: SSAValue) -> View | None:
        own = self._as_root(value)
        if own is None or not isinstance(value, OpResult) or self._calls_open == _MAX_CALLS:
            return own
        callee = self.program.graph.callee.get(value.op)
        if callee is None or not callee.is_internal or len(ends := exits(callee.body)) != 1:
            return own
        # A callee may return all of a buffer that it made in the bytes that it was lent.
        self._calls_open += 1
        returned = self.whole(ends[0].operands[value.index])
        self._calls_open -= 1
        if returned is None or not isinstance(returned.owner, BufferOp):
            return own
        storage = returned.owner.storage
        if not has_identity_layout(memref_type(returned)) or storage not in callee.arguments:
            return own
        lend = value.op.operands[callee.arguments.index(storage)].owner
        lent = self.of(lend.buffer) if isinstance(lend, LendOp) else None
        if lent is None or lent.offset != 0:
            return own
        return own._replace(root=lent.root) if has_identity_layout(memref_type(lent.root)) else own

    def _as_root(self, value: SSAValue) -> View | None:
        if not is_memref(value.type):
            return None
        element = self.program.sizes.element(value.type.element_type)
        if element is None:
            return None
        shape = self._shape(value)
        return View(value, element.size, shape, row_major_strides(shape, element.size, times))

    def _view_of(self, source: View, value: SSAValue) -> View | None:
        if (op := view_op(value.owner)) is None or (own := self._as_root(value)) is None:
            return None
        outer, inner = (memref_type(each).element_type for each in (source.root, value))
        sizes = self.program.sizes
        # What is padding here may be data of the root, and then no write covers it.
        if not sizes.overlay_exactly(outer, inner) or (outer != inner and sizes.has_padding(inner)):
            return None
        shape, offset, base = own.shape, source.offset, source.base
        strides: Sequence[Term] | None = None
        is_flat = has_identity_layout(memref_type(source.root))
        match op.kind:
            case "cast":
                pairs = zip(shape, source.shape, strict=True)
                shape = tuple(new if isinstance(new, int) else old for new, old in pairs)
                strides = source.strides
            case "slice":
                for start, stride in zip(op.offsets, source.strides, strict=True):
                    offset = plus(offset, times(self.index(start), stride))
                shape = shape if op.sizes else tuple(source.shape[d] for (d,) in op.groups)
                steps = [self.index(step) for step in op.strides]
                strides = [times(source.strides[d], steps[d]) for (d,) in op.groups]
            case "expand":
                strides = [
                    stride
                    for group, innermost in zip(op.groups, source.strides, strict=True)
                    for stride in row_major_strides([shape[d] for d in group], innermost, times)
                ] or own.strides
            case "collapse":
                strides = _collapsed(source, op.groups)
            case "strided" if is_flat:
                offset = plus(base, times(self.index(op.offsets[0]), own.width))
                strides = [times(self.index(step), own.width) for step in op.strides]
            case "base" if is_flat:
                offset, strides = base, ()
            case "bytes" if is_flat:
                offset = base = plus(base, self.index(op.offsets[0]))
                strides = own.strides
            case _:
                pass
        if strides is None or len(strides) != len(shape):
            return None
        return View(source.root, own.width, shape, tuple(strides), offset, base)


def _collapsed(source: View, groups: Sequence[tuple[int, ...]]) -> list[Term] | None:
    strides: list[Term] = []
    for group in groups:
        dims = [d for d in group if source.shape[d] != 1] or [group[-1]]
        strides.append(source.strides[dims[-1]])
        wanted = row_major_strides([source.shape[d] for d in dims], strides[-1], times)
        if wanted != tuple(source.strides[d] for d in dims):
            return None
    return strides
