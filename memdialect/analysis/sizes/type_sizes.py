"""How many bytes a type takes once it is lowered to LLVM."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ComplexType,
    DenseIntElementsAttr,
    DictionaryAttr,
    FixedBitwidthType,
    IndexType,
    IntegerType,
    MemRefType,
    ModuleOp,
    NoneAttr,
    UnrankedMemRefType,
    VectorType,
)
from xdsl.dialects.dlti import DataLayoutSpecAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from memdialect.analysis.sizes.partitions import spread
from memdialect.analysis.sizes.polynomial import Polynomial, Symbol
from memdialect.diagnostics import PlanError
from memdialect.dialect import space_name
from memdialect.dialect.attributes import DATA_LAYOUT
from memdialect.ir.attributes import attribute_name, integer
from memdialect.ir.memref import has_identity_layout, is_memref, static_strides
from memdialect.support.units import align_up
from memdialect.targets import DataLayout, Target

INDEX_ROOM = "index_room"
"""The key in `mem.data_layout` for the bytes that storage sizes allow for an `index`."""


class ElementLayout(NamedTuple):
    """The size of an array element, padding included, and its alignment."""

    size: int
    alignment: int


def shape_over(type_: MemRefType, sizes: Sequence[SSAValue]) -> list[Polynomial]:
    """The shape of `type_`, with a symbol for each of the values that give its dynamic extents."""
    symbols = (Symbol(value, None, serial) for serial, value in enumerate(sizes))
    return [Polynomial.of(next(symbols) if n == DYNAMIC_INDEX else n) for n in type_.get_shape()]


def data_layout_of(module: ModuleOp, target: Target) -> DataLayout:
    """The target's layout, changed by what the import recorded and then by `dlti.dl_spec`."""
    fields: dict[str, int | None] = {}
    if isinstance(recorded := module.attributes.get(DATA_LAYOUT), DictionaryAttr):
        fields = {name: integer(recorded.data.get(name)) for name in asdict(target.data_layout)}
    for key, numbers in specified_bits(module).items():
        if key in ("index", "!llvm.ptr", "!llvm.ptr<0>"):
            name = "index_bytes" if key == "index" else "pointer_bytes"
            fields[name] = _whole_power_of_two(numbers[0])
    try:
        return replace(target.data_layout, **{k: n for k, n in fields.items() if n and n > 0})
    except PlanError as error:
        raise PlanError(module, error.message) from error


def index_room_of(module: ModuleOp, layout: DataLayout) -> int:
    """
    The bytes to allow for an `index`. Stock lowering makes it 64 bits whatever the target is, so
    only the module itself can say less.
    """
    if "index" in specified_bits(module):
        return layout.index_bytes
    recorded = module.attributes.get(DATA_LAYOUT)
    fields: Mapping[str, Attribute] = recorded.data if isinstance(recorded, DictionaryAttr) else {}
    return integer(fields.get(INDEX_ROOM, fields.get("index_bytes"))) or max(8, layout.index_bytes)


def specified_bits(module: ModuleOp) -> dict[str, tuple[int, ...]]:
    """The widths and alignments in the module's `dlti.dl_spec`, by the name of their type."""
    specification = module.attributes.get("dlti.dl_spec")
    if not isinstance(specification, DataLayoutSpecAttr):
        return {}
    found: dict[str, tuple[int, ...]] = {}
    for entry in specification.entries:
        if (number := integer(entry.value)) is not None:
            found[str(entry.key)] = (number,)
        elif isa(entry.value, DenseIntElementsAttr) and len(entry.value):
            found[str(entry.key)] = entry.value.get_values()
    return found


def _whole_power_of_two(bits: int) -> int:
    return 1 << max(0, -(-bits // 8) - 1).bit_length()


class Sizes:
    """Sizes under one data layout. Each method gives None for a size that it does not know."""

    def __init__(
        self,
        target: Target,
        layout: DataLayout,
        specified: Mapping[str, tuple[int, ...]],
        partitioned: Collection[str],
        index_room: int,
    ) -> None:
        self.layout = layout
        self.index_room = index_room
        self._specified = specified
        self._partitioned = partitioned
        """The memory spaces in which the size of a memref is what it takes of one partition."""
        self._target = target
        self._elements: dict[Attribute, ElementLayout | None] = {}

    def element(self, type_: Attribute) -> ElementLayout | None:
        if type_ not in self._elements:
            self._elements[type_] = self._element(type_)
        return self._elements[type_]

    def _element(self, type_: Attribute) -> ElementLayout | None:
        if (rule := self._target.types.get(attribute_name(type_))) is not None:
            return ElementLayout(*(rule if isinstance(rule, tuple) else rule(type_)))
        if isinstance(type_, VectorType):
            return self._vector(cast(VectorType, type_))
        if isinstance(type_, ComplexType):
            part = self.element(cast(ComplexType, type_).element_type)
            return part and ElementLayout(2 * part.size, part.alignment)
        word = max(self.layout.pointer_bytes, self.index_room)
        if is_memref(type_):
            # Two pointers, an offset, and a size and a stride for each dimension.
            return ElementLayout((3 + 2 * len(type_.shape)) * word, word)
        if isinstance(type_, UnrankedMemRefType):
            return ElementLayout(2 * word, word)
        if type_.name == "llvm.ptr":
            return ElementLayout(self.layout.pointer_bytes, self.layout.pointer_bytes)
        if (bits := self._bits(type_)) is None:
            return None
        alignment = min(_whole_power_of_two(bits), self.layout.max_scalar_alignment)
        name = f"i{bits}" if isinstance(type_, IndexType | IntegerType) else str(type_)
        if given := self._specified.get(name):
            # Lowering may still use LLVM's own layout, so a looser alignment is not relied on.
            alignment = max(alignment, _whole_power_of_two(given[0]))
        return ElementLayout(align_up(max(1, -(-bits // 8)), alignment), alignment)

    def may_be_narrower(self, type_: Attribute) -> bool:
        """Whether its size depends on a width of `index` that the lowering is free to choose."""
        if isinstance(type_, VectorType):
            type_ = cast(VectorType, type_).element_type
        has_index = isinstance(type_, IndexType | MemRefType | UnrankedMemRefType)
        return has_index and "index" not in self._specified

    def overlay_exactly(self, first: Attribute, second: Attribute) -> bool:
        """Whether it is known which bytes of one element type lie under those of the other."""
        return first == second or not any(map(self.may_be_narrower, (first, second)))

    def has_padding(self, type_: Attribute) -> bool:
        """Whether a store leaves some bytes of the element as they were, as one of `i24` does."""
        if isinstance(type_, ComplexType):
            return self.has_padding(cast(ComplexType, type_).element_type)
        bits, element = self._bits(type_), self.element(type_)
        if isinstance(type_, VectorType):
            vector = cast(VectorType, type_)
            bits = (self._bits(vector.element_type) or 0) * vector.element_count()
        return bits is not None and element is not None and bits <= 8 * (element.size - 1)

    def _bits(self, type_: Attribute) -> int | None:
        if isinstance(type_, IndexType):
            return 8 * self.index_room
        return type_.bitwidth if isinstance(type_, FixedBitwidthType) else None

    def _vector(self, type_: VectorType) -> ElementLayout | None:
        bits = self._bits(type_.element_type)
        if bits is None or type_.get_num_scalable_dims():
            return None
        # LLVM has vectors of one dimension only, and rounds each up to a power of two.
        *outer, lanes = type_.get_shape() or (1,)
        row = _whole_power_of_two(bits * lanes)
        return ElementLayout(math.prod(outer) * row, row)

    def span(self, type_: MemRefType, shape: Sequence[Polynomial]) -> Polynomial | None:
        """How many elements lie between the base of a memref with this shape and its end."""
        if self._partitioned and space_name(type_.memory_space) in self._partitioned:
            found = spread(type_, self._target)
            return None if found is None else Polynomial.of(found.elements)
        if has_identity_layout(type_):
            return Polynomial.product(shape)
        if (rule := self._target.layouts.get(attribute_name(type_.layout))) is not None:
            spanned = rule(type_) if type_.has_static_shape() else None
            return None if spanned is None else Polynomial.of(spanned)
        if (strided := static_strides(type_, any_offset=True)) is None:
            return None
        strides, offset = strided
        if any(extent.constant == 0 for extent in shape):
            return Polynomial.of(0)
        # A negative offset only makes up for indices that start above zero.
        last = Polynomial.of(max(offset, 0))
        for extent, stride in zip(shape, strides, strict=True):
            # A dynamic extent may be zero, and the total must not then fall short.
            last += (extent if extent.constant is None else extent - 1) * stride
        return last + 1

    def bytes_of(self, type_: MemRefType, shape: Sequence[Polynomial]) -> Polynomial | None:
        element, span = self.element(type_.element_type), self.span(type_, shape)
        return None if element is None or span is None else span * element.size

    def static_bytes(self, type_: MemRefType) -> int | None:
        shape = type_.get_shape()
        if DYNAMIC_INDEX in shape:
            return None
        if not self._partitioned and type(type_.layout) is NoneAttr:
            element = self.element(type_.element_type)
            return None if element is None else math.prod(shape) * element.size
        size = self.bytes_of(type_, [Polynomial.of(extent) for extent in shape])
        return None if size is None else size.constant
