"""
Where a memref lies, as xDSL's back ends see it. To them it is a bare pointer to its first element,
and all else is in its type.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

from typing_extensions import override
from xdsl.builder import Builder, InsertOpInvT
from xdsl.dialects import arith, ptr
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FixedBitwidthType,
    IndexType,
    MemRefType,
    StridedLayoutAttr,
    UnrealizedConversionCastOp,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from memdialect.analysis.sizes.type_sizes import Sizes
from memdialect.diagnostics import PlanError
from memdialect.ir.attributes import integers
from memdialect.ir.builder import IndexBuilder, Number
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import constant_value, defining_name, op_name
from memdialect.ir.strided import StridedAlgebra, StridedMetadata
from memdialect.ir.values import after_definition, owning_op
from memdialect.ir.view_ops import VIEW_OPS, dynamic_shape, view_op
from memdialect.support.ordered_set import OrderedSet

Known: TypeAlias = Number | None
"""None for a size or a stride that a bare pointer has lost."""

_ALLOCATIONS = ("memref.alloc", "memref.alloca")


@dataclass(frozen=True)
class Descriptor:
    """A memref whose base is `shift` bytes after `pointer`."""

    pointer: SSAValue
    shift: Known
    metadata: StridedMetadata[Known]
    has_true_base: bool = True
    """False if its offset was dynamic and is lost, so that `metadata` counts from elsewhere."""


class PointerBuilder(IndexBuilder):
    """Builds pointers: those of `ptr_xdsl`, or for RISC-V plain integers."""

    def __init__(
        self, locator: "Locator", point: InsertPoint, source: Operation | None, rewriter: Builder
    ) -> None:
        super().__init__(point, source, rewriter)
        self._locator = locator
        self.algebra = StridedAlgebra[Known](
            lambda n: locator.number(n, rewriter), self._sum, self._product
        )

    @override
    def insert(self, op: InsertOpInvT, insertion_point: InsertPoint | None = None) -> InsertOpInvT:
        if isinstance(op, Operation) and op.dialect_name() in ("arith", "builtin", "ptr_xdsl"):
            self._locator.perhaps_unused.add(op)
        return super().insert(op, insertion_point)

    def _sum(self, left: Known, right: Known) -> Known:
        return None if left is None or right is None else self.add(left, right)

    def _product(self, left: Known, right: Known) -> Known:
        if left == 0 or right == 0:
            return 0
        return None if left is None or right is None else self.multiply(left, right)

    def stated_metadata(
        self, memref: SSAValue, extents: Sequence[SSAValue]
    ) -> StridedMetadata[Known]:
        """What the type says, with the dynamic `extents` of an allocation."""
        type_ = memref_type(memref)
        sizes: list[Known] = [None if size == DYNAMIC_INDEX else size for size in type_.get_shape()]
        if extents:
            sizes = list(map(self.algebra.number, dynamic_shape(type_, extents)))
        if has_identity_layout(type_):
            return self.algebra.dense(sizes)
        if isinstance(type_.layout, StridedLayoutAttr):
            return StridedMetadata(type_.layout.get_offset(), sizes, type_.layout.get_strides())
        return StridedMetadata(None, sizes, [None] * len(sizes))

    def needed(self, number: Known) -> Number:
        if number is None:
            raise PlanError(
                self.source,
                "this needs a size, a stride or an offset that is not in the type of a memref, "
                "and xDSL's back ends pass only its pointer",
            )
        return number

    def cast(self, value: SSAValue, type_: Attribute) -> SSAValue:
        return self.result(UnrealizedConversionCastOp.get([value], [type_]))

    def pointer_of(self, memref: SSAValue) -> SSAValue:
        if self._locator.is_for_riscv:
            return self.cast(memref, IndexType())
        return self.result(ptr.ToPtrOp(memref))

    def memref_at(self, pointer: SSAValue, type_: MemRefType) -> SSAValue:
        if self._locator.is_for_riscv:
            return self.cast(pointer, type_)
        return self.result(ptr.FromPtrOp(pointer, type_))

    def advanced(self, pointer: SSAValue, count: Known) -> SSAValue:
        if count == 0:
            return pointer
        op_type = arith.AddiOp if self._locator.is_for_riscv else ptr.PtrAddOp
        return self.result(op_type(pointer, self.value(self.needed(count))))

    def element(self, place: Descriptor, position: Known, type_: MemRefType) -> SSAValue:
        """The pointer to the element at `position` from the base."""
        size = self._locator.element_size(type_, self.source)
        return self.advanced(place.pointer, self._sum(place.shift, self._product(position, size)))


class Locator:
    """Follows each memref back through its views, and builds the arithmetic on the way."""

    def __init__(self, sizes: Sizes, *, is_for_riscv: bool) -> None:
        self.is_for_riscv = is_for_riscv
        self.pointer_type = IndexType() if is_for_riscv else ptr.PtrType()
        self.perhaps_unused: OrderedSet[Operation] = OrderedSet()
        """Ops with no effects that the lowering has made or seen through."""
        self.places: dict[SSAValue, Descriptor] = {}
        self._sizes = sizes

    def before(self, op: Operation, rewriter: Builder) -> PointerBuilder:
        return PointerBuilder(self, InsertPoint.before(op), op, rewriter)

    def element_size(self, type_: MemRefType, user: Operation | None) -> int:
        """As xDSL's loads and stores count it, which is never more than the plan allows."""
        element = type_.element_type
        if isinstance(element, FixedBitwidthType):
            return element.size
        if isinstance(element, IndexType) and self.is_for_riscv:
            return 4  # xDSL's RISC-V has 32 bits.
        if (layout := self._sizes.element(element)) is None:
            raise PlanError(user, f"the size of {element} is not known")
        return layout.size

    def number(self, value: int | SSAValue, rewriter: Builder) -> Known:
        """`value`, or what it will be replaced by if it is metadata of a memref."""
        if isinstance(value, OpResult):
            op, name = value.op, op_name(value.op)
            if name == "memref.dim" and (dimension := constant_value(op.operands[1])) is not None:
                if is_memref(op.operands[0].type):
                    size = self.locate(op.operands[0], rewriter).metadata.sizes[dimension]
                    return value if size is None else size
            if name == "memref.extract_strided_metadata":
                metadata = self.locate(op.operands[0], rewriter).metadata
                return (metadata.offset, *metadata.sizes, *metadata.strides)[value.index - 1]
            if constant_value(value) is not None:
                self.perhaps_unused.add(op)
        return value if (constant := constant_value(value)) is None else constant

    def locate(self, memref: SSAValue, rewriter: Builder) -> Descriptor:
        views: list[OpResult] = []
        root = memref
        while root not in self.places and is_ranked_view(root.owner):
            views.append(cast(OpResult, root))
            root = views[-1].op.operands[0]
        if root not in self.places:
            self.places[root] = self._of_root(root, rewriter)
        for view in reversed(views):
            self.places[view] = self._of_view(view, rewriter)
        return self.places[memref]

    def _of_view(self, result: OpResult, rewriter: Builder) -> Descriptor:
        builder, source = self.before(result.op, rewriter), self.places[result.op.operands[0]]
        view, type_ = view_op(result.op), memref_type(result)
        assert view is not None
        metadata = builder.algebra.of_view(view, source.metadata, len(type_.shape))
        if metadata is None:
            raise PlanError(result.op, f"cannot tell where the result of '{result.op.name}' lies")
        shift = source.shift
        if view.kind == "bytes":
            shift = builder.algebra.add(shift, builder.algebra.number(view.offsets[0]))
        elif view.kind == "strided" and not source.has_true_base:
            shift = None
        # A cast may state what was not known.
        stated = builder.stated_metadata(result, ())
        sizes = list(map(_first_known, metadata.sizes, stated.sizes))
        strides = list(map(_first_known, metadata.strides, stated.strides))
        metadata = replace(metadata, sizes=sizes, strides=strides)
        return Descriptor(
            source.pointer, shift, metadata, source.has_true_base or view.kind == "base"
        )

    def _of_root(self, root: SSAValue, rewriter: Builder) -> Descriptor:
        owner = owning_op(root)
        builder = PointerBuilder(self, after_definition(root), owner, rewriter)
        is_new = defining_name(root) in _ALLOCATIONS
        metadata = builder.stated_metadata(root, owner.operands if is_new else ())
        offset = metadata.offset or 0
        size = self.element_size(memref_type(root), builder.source)
        return Descriptor(
            self._fixed_pointer(builder, root) or builder.pointer_of(root),
            builder.multiply(offset, -size),
            replace(metadata, offset=offset),
            metadata.offset is not None,
        )

    def _fixed_pointer(self, builder: PointerBuilder, root: SSAValue) -> SSAValue | None:
        """An arena at a fixed address is an LLVM descriptor, whose field 1 is that address."""
        if defining_name(root) != UnrealizedConversionCastOp.name:
            return None
        parts, pointer = [cast(Operation, root.owner)], None
        while parts[-1].operands and defining_name(parts[-1].operands[0]) == "llvm.insertvalue":
            parts.append(cast(Operation, parts[-1].operands[0].owner))
            if integers(parts[-1].get_attr_or_prop("position")) == (1,):
                pointer = parts[-1].operands[1]
        if pointer is None or defining_name(pointer) != "llvm.inttoptr":
            return None
        address = cast(Operation, pointer.owner).operands[0]
        if (number := constant_value(address)) is None:
            return None
        inputs = (value.owner for part in reversed(parts) for value in part.operands)
        made = (address.owner, *inputs, parts[0])
        self.perhaps_unused.extend(each for each in made if isinstance(each, Operation))
        return (
            builder.value(number) if self.is_for_riscv else builder.cast(pointer, self.pointer_type)
        )


def is_ranked_view(op: Operation | Block) -> bool:
    return (
        isinstance(op, Operation)
        and op_name(op) in VIEW_OPS
        and is_memref(op.operands[0].type)
        and is_memref(op.results[0].type)
    )


def _first_known(derived: Known, stated: Known) -> Known:
    return stated if isinstance(stated, int) or derived is None else derived
