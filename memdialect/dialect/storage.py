"""Pools, storage allocation, and the scopes that bound the lifetime of storage."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import I64, ArrayAttr, IndexType, IntegerAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoTerminator,
    RecursiveMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from memdialect.dialect.types import StorageType, parse_i64, print_space, storage_in
from memdialect.ir.attributes import integer
from memdialect.ir.interning import i64_attr, segments_attr
from memdialect.support.units import is_power_of_two

EXECUTION_SCOPES = ("thread", "warp", "warpgroup", "cta", "cluster")
"""The groups of threads that may share an allocation, from the narrowest to the widest."""


class AllocatesResult(MemoryEffect):
    """An allocation effect: `cse` never merges two such ops, and `dce` removes an unused one."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


def _i64(value: int | None) -> IntegerAttr[I64] | None:
    return None if value is None else i64_attr(value)


def _parse_count(parser: Parser) -> int:
    return parse_i64(parser, allow_negative=False)


def _parse_count_after(parser: Parser, keyword: str) -> int | None:
    return _parse_count(parser) if parser.parse_optional_keyword(keyword) else None


def _parse_index(parser: Parser) -> int | SSAValue:
    operand = parser.parse_optional_unresolved_operand()
    return _parse_count(parser) if operand is None else parser.resolve_operand(operand, IndexType())


def _print_index(printer: Printer, value: int | SSAValue) -> None:
    if isinstance(value, int):
        printer.print_int(value)
    else:
        printer.print_ssa_value(value)


def _verify_counts(op: Operation, *names: str) -> None:
    for name in names:
        if (integer(op.properties.get(name)) or 0) < 0:
            raise VerifyException(f"the {name.removeprefix('static_')} is negative")
    alignment = integer(op.properties.get("alignment"))
    if alignment is not None and not is_power_of_two(alignment):
        raise VerifyException(f"the alignment {alignment} is not a power of two")


@irdl_op_definition
class PoolOp(IRDLOperation):
    """
    A memory that storage can be placed in.

        mem.pool @sram space 1 capacity 65536 alignment 16 base 536870912 {read_latency = 2}

    The dictionary takes the other keys of a pool in a target file. Pools have their own
    namespace, apart from functions and globals.
    """

    name = "mem.pool"

    pool_name = prop_def(StringAttr)
    space = opt_prop_def()
    capacity = opt_prop_def(IntegerAttr[I64])
    alignment = opt_prop_def(IntegerAttr[I64])
    base = opt_prop_def(IntegerAttr[I64])

    def __init__(
        self,
        name: str,
        space: Attribute | None = None,
        capacity: int | None = None,
        alignment: int | None = None,
        base: int | None = None,
        attributes: Mapping[str, Attribute] | None = None,
    ) -> None:
        super().__init__(
            properties={
                "pool_name": StringAttr(name),
                "space": space,
                "capacity": _i64(capacity),
                "alignment": _i64(alignment),
                "base": _i64(base),
            },
            attributes=attributes,
        )

    def verify_(self) -> None:
        _verify_counts(self, "capacity", "base")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name().data
        space = parser.parse_attribute() if parser.parse_optional_keyword("space") else None
        capacity = _parse_count_after(parser, "capacity")
        alignment = _parse_count_after(parser, "alignment")
        base = _parse_count_after(parser, "base")
        return cls(name, space, capacity, alignment, base, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.pool_name.data)
        if self.space is not None:
            printer.print_string(" space ")
            print_space(printer, self.space)
        for keyword in ("capacity", "alignment", "base"):
            if (count := integer(self.properties.get(keyword))) is not None:
                printer.print_string(f" {keyword} {count}")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class AllocOp(IRDLOperation):
    """
    Allocates storage until the enclosing function, parallel region or `mem.scope` ends. Each
    iteration of a loop gets the same bytes. With a dynamic size it lasts until its region ends.

        %s = mem.alloc 4096 align 64 from [@sram, @dram] : !mem.storage
        %t = mem.alloc 4096 align 64 in @sram at 128 : !mem.storage
        %u = mem.alloc %n align 4 in @sram arena 1 at 0 above %v, %w : !mem.storage

    `from` lists the candidate pools; `in` and `at` place it. With `above`, it starts at the first
    aligned offset that is past both `at` and the ends of that storage. `arena` selects an arena
    separate from the function's frame, which is allocated here and freed after its last use.
    """

    name = "mem.alloc"

    dynamic_size = opt_operand_def(IndexType)
    dynamic_offset = opt_operand_def(IndexType)
    above = var_operand_def(StorageType)
    storage = result_def(StorageType)

    static_size = opt_prop_def(IntegerAttr[I64])
    alignment = prop_def(IntegerAttr[I64])
    candidates = opt_prop_def(ArrayAttr[SymbolRefAttr])
    pool = opt_prop_def(SymbolRefAttr)
    arena = opt_prop_def(IntegerAttr[I64])
    offset = opt_prop_def(IntegerAttr[I64])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(AllocatesResult())

    def __init__(
        self,
        size: int | SSAValue | Operation,
        alignment: int = 1,
        space: Attribute | None = None,
        *,
        candidates: Sequence[str] = (),
        pool: str | None = None,
        arena: int | None = None,
        offset: int | SSAValue | Operation | None = None,
        above: Sequence[SSAValue | Operation] = (),
        attributes: Mapping[str, Attribute] | None = None,
    ) -> None:
        sizes = () if isinstance(size, int) else (size,)
        offsets = () if offset is None or isinstance(offset, int) else (offset,)
        properties = {
            "static_size": _i64(size) if isinstance(size, int) else None,
            "alignment": _i64(alignment),
            "candidates": ArrayAttr(map(SymbolRefAttr, candidates)) if candidates else None,
            "pool": None if pool is None else SymbolRefAttr(pool),
            "arena": _i64(arena or None),
            "offset": _i64(offset) if isinstance(offset, int) else None,
            "operandSegmentSizes": segments_attr(len(sizes), len(offsets), len(above)),
        }
        # There is one for each allocation, and IRDL's builder takes several times as long.
        Operation.__init__(
            self,
            operands=[SSAValue.get(each) for each in (*sizes, *offsets, *above)],
            result_types=[storage_in(space)],
            properties={name: value for name, value in properties.items() if value is not None},
            attributes=attributes or {},
        )

    @property
    def size(self) -> int | SSAValue:
        return self.operands[0] if self.static_size is None else self.static_size.value.data

    @property
    def position(self) -> int | SSAValue | None:
        """The offset after `at`, if there is one."""
        if self.offset is not None:
            return self.offset.value.data
        return self.dynamic_offset if self.operands else None

    @property
    def space(self) -> Attribute:
        return self.storage.type.space

    @property
    def pool_names(self) -> tuple[str, ...]:
        """The pools that it may be in, best first. Empty means any."""
        if self.pool is not None:
            return (self.pool.string_value(),)
        return tuple(pool.string_value() for pool in self.candidates or ())

    def verify_(self) -> None:
        if (self.static_size is None) == (self.dynamic_size is None):
            raise VerifyException("storage has one size: a number or an operand")
        if self.offset is not None and self.dynamic_offset is not None:
            raise VerifyException("storage has one offset: a number or an operand")
        _verify_counts(self, "static_size", "offset", "arena")
        if (self.above or self.arena is not None) and self.offset is None:
            raise VerifyException("`above` and `arena` need a constant `at`")
        if any(lower.type != self.storage.type for lower in self.above):
            raise VerifyException("`above` names storage in another memory space")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        size = _parse_index(parser)
        alignment = _parse_count_after(parser, "align")
        candidates: list[StringAttr] = []
        if parser.parse_optional_keyword("from"):
            candidates = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_symbol_name
            )
        pool = parser.parse_symbol_name().data if parser.parse_optional_keyword("in") else None
        arena = _parse_count_after(parser, "arena")
        offset = _parse_index(parser) if parser.parse_optional_keyword("at") else None
        above = []
        if parser.parse_optional_keyword("above"):
            above = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_unresolved_operand
            )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start = parser.pos
        storage_type = parser.parse_type()
        if not isinstance(storage_type, StorageType):
            parser.raise_error("expected a !mem.storage type", start)
        return cls(
            size,
            1 if alignment is None else alignment,
            storage_type.space,
            candidates=[name.data for name in candidates],
            pool=pool,
            arena=arena,
            offset=offset,
            above=[parser.resolve_operand(lower, storage_type) for lower in above],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        _print_index(printer, self.size)
        if self.alignment.value.data != 1:
            printer.print_string(f" align {self.alignment.value.data}")
        if self.candidates is not None:
            printer.print_string(f" from {self.candidates}")
        if self.pool is not None:
            printer.print_string(f" in {self.pool}")
        if self.arena is not None:
            printer.print_string(f" arena {self.arena.value.data}")
        if (position := self.position) is not None:
            printer.print_string(" at ")
            _print_index(printer, position)
        if self.above:
            printer.print_string(" above ")
            printer.print_list(self.above, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.storage.type)


@irdl_op_definition
class ScopeOp(IRDLOperation):
    """
    Runs its region once. Storage allocated inside is freed when the region ends.

        mem.scope cta { ... }

    The optional keyword is the execution scope: the group of threads that runs the region together.
    """

    name = "mem.scope"

    team = opt_prop_def(StringAttr)
    body = region_def("single_block")

    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, body: Region, team: str | None = None) -> None:
        properties = {"team": None if team is None else StringAttr(team)}
        super().__init__(regions=[body], properties=properties)

    def verify_(self) -> None:
        if self.team is not None and self.team.data not in EXECUTION_SCOPES:
            known = ", ".join(EXECUTION_SCOPES)
            raise VerifyException(f"unknown execution scope '{self.team.data}'; use one of {known}")
        if self.body.block.args:
            raise VerifyException("the region of a scope takes no arguments")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        team = parser.parse_optional_identifier()
        body = parser.parse_region()
        if not body.blocks:
            body.add_block(Block())
        scope = cls(body, team)
        scope.attributes |= parser.parse_optional_attr_dict()
        return scope

    def print(self, printer: Printer) -> None:
        printer.print_string(" " if self.team is None else f" {self.team.data} ")
        printer.print_region(self.body, print_empty_block=False)
        printer.print_op_attributes(self.attributes)
