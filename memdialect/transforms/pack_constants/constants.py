"""The constant globals that can move into a read-only pool, and what their uses need."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects.builtin import (
    DenseResourceAttr,
    DictionaryAttr,
    MemRefType,
    ModuleOp,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation

from memdialect.analysis.aliasing.origins import AccessSummary, Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.reached_functions import ReachedFunctions
from memdialect.analysis.program import Program
from memdialect.dialect.attributes import LOWERED_POOL, POOLS
from memdialect.ir.attributes import elements, text
from memdialect.ir.inherent import is_private, stated_alignment, symbol_name
from memdialect.ir.memref import has_identity_layout, is_memref
from memdialect.ir.ops import nested_ops, op_name
from memdialect.syntax.resources import blobs_of
from memdialect.syntax.verbatim import RESOURCES, Verbatim

GLOBAL = "memref.global"
GET_GLOBAL = "memref.get_global"

_BIG_ENDIAN = re.compile(r'endianness"[^"]*"big"|^"E')


@dataclass(eq=False)
class ConstantGlobal:
    """A constant `memref.global`, and how the program uses it."""

    op: Operation
    name: str
    type: MemRefType
    uses: list[Operation] = field(default_factory=list[Operation])
    """Its `memref.get_global`s."""
    origins: list[tuple[Function, Origin]] = field(default_factory=lambda: [])
    summary: AccessSummary = field(default_factory=AccessSummary)
    obstacle: str | None = None
    """Why it has to stay a global of its own."""

    @property
    def has_identity(self) -> bool:
        """Whether the program could tell it from another constant with the same bytes."""
        return self.summary.compared or self.summary.escapes_at is not None


def _leaves(op: Operation) -> Iterator[Attribute]:
    pending = [value for name, value in op.attributes.items() if name not in (POOLS, RESOURCES)]
    pending += op.properties.values()
    while pending:
        attribute = pending.pop()
        if isinstance(attribute, DictionaryAttr):
            pending += attribute.data.values()
        else:
            pending += elements(attribute)
            yield attribute


def _unparsed_text(attribute: Attribute) -> str:
    """The text of an attribute of an unknown dialect, which may name a symbol or a resource."""
    if isinstance(attribute, Verbatim):
        return "".join(attribute.data.chunks()) if attribute.data.head.startswith("#") else ""
    return str(attribute) if attribute.name == "builtin.unregistered" else ""


def blobs_in_use(module: ModuleOp) -> set[str]:
    """The names of the resources that some attribute refers to."""
    blobs = blobs_of(module)
    used: set[str] = set()
    for op in (module, *nested_ops(module)):
        for attribute in _leaves(op):
            if isinstance(attribute, DenseResourceAttr):
                used.add(attribute.resource_handle.data)
            elif "dense_resource" in (unparsed := _unparsed_text(attribute)):
                used.update(name for name in blobs if name in unparsed)
    return used


class ConstantGlobals:
    """All constant globals of a module."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.all: list[ConstantGlobal] = []
        self.packed: dict[str, Operation] = {}
        """By pool, the globals that an earlier run has made."""
        self._by_name: dict[str, ConstantGlobal] = {}
        ops = list(nested_ops(program.module))
        for op in ops:
            if op_name(op) == GLOBAL and op.get_attr_or_prop("constant") is not None:
                self._add(op)
        if self._by_name:
            for op in (program.module, *ops):
                self._note_references(op)
            self._follow_uses()

    def alignment(self, constant: ConstantGlobal) -> int:
        asked = stated_alignment(constant.op) or 1
        return self.program.alignment_of(constant.type, constant.summary, asked)

    def readers(self, constant: ConstantGlobal) -> list[Function]:
        """The functions that name it, and those that it is passed or returned to."""
        return self.program.get(ReachedFunctions).of(constant.origins)

    def _add(self, op: Operation) -> None:
        name, type_ = symbol_name(op), op.get_attr_or_prop("type")
        if (pool := text(op.attributes.get(LOWERED_POOL))) is not None:
            self.packed[pool] = op
        elif name is not None and type_ is not None and is_memref(type_):
            constant = ConstantGlobal(op, name, type_, obstacle=self._obstacle(op, type_))
            self.all.append(constant)
            if constant.obstacle is None:
                self._by_name[name] = constant

    def _obstacle(self, op: Operation, type_: MemRefType) -> str | None:
        value = op.get_attr_or_prop("initial_value")
        if value is None or isinstance(value, UnitAttr):
            return "it has no value in this module"
        if not is_private(op):
            return "it is not private, so other modules may use its symbol"
        if op.parent_op() is not self.program.module:
            return "it is in a nested module"
        if not has_identity_layout(type_) or self.program.sizes.static_bytes(type_) is None:
            return "the order or the size of its elements in memory is not known"
        return "the module is big-endian" if self._is_big_endian else None

    @cached_property
    def _is_big_endian(self) -> bool:
        layouts = map(self.program.module.attributes.get, ("dlti.dl_spec", "llvm.data_layout"))
        return any(_BIG_ENDIAN.search(str(layout)) for layout in layouts)

    def _note_references(self, op: Operation) -> None:
        for attribute in _leaves(op):
            if isinstance(attribute, SymbolRefAttr):
                names = [attribute.root_reference.data]
            else:
                symbols = re.findall(r'@(?:"([^"]*)"|([\w$.]+))', _unparsed_text(attribute))
                names = [quoted or bare for quoted, bare in symbols]
            for constant in filter(None, map(self._by_name.get, names)):
                if op_name(op) == GET_GLOBAL and attribute is op.get_attr_or_prop("name"):
                    self._note_use(constant, op)
                else:
                    constant.obstacle = f"'{op_name(op)}' refers to its symbol"

    def _note_use(self, constant: ConstantGlobal, op: Operation) -> None:
        function = self.program.graph.function_of(op)
        aliases = self.program.memory(function).aliases if function else None
        origins = aliases.origins(op.results[0]) if aliases else ()
        if function is None or function.op.parent_op() is not self.program.module or not origins:
            constant.obstacle = "it is used outside the functions of its module"
        else:
            constant.uses.append(op)
            constant.origins += [(function, origin) for origin in origins]

    def _follow_uses(self) -> None:
        """Sum up the uses of each constant. A global that a call gives may be any returned one."""
        nameless = [
            (function, origin)
            for function in self.program.functions
            for origin in self.program.memory(function).aliases.all_origins
            if origin.kind is OriginKind.GLOBAL and op_name(origin.op) != GET_GLOBAL
        ]
        for constant in self.all:
            if any(origin.is_returned for _, origin in constant.origins):
                constant.origins += nameless
                constant.summary.alignment = self.program.sizes.layout.malloc_alignment
                # Whoever gets it may compare it with another.
                constant.summary.compared = True
            for _, origin in constant.origins:
                constant.summary.include(origin.summary)
