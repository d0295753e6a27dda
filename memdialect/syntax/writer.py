"""Printing attributes, values and regions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from typing import cast

from typing_extensions import override
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    CallSiteLoc,
    FileLineColLoc,
    FunctionType,
    FusedLoc,
    NameLoc,
    NoneAttr,
    UnitAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.printer import Printer

from memdialect.ir.ops import is_terminator
from memdialect.syntax.affine_text import map_text, set_text
from memdialect.syntax.dialects import MISNAMED_BY_XDSL
from memdialect.syntax.lexer import quote, quote_if_needed
from memdialect.syntax.locations import location_text
from memdialect.syntax.names import ValueNames
from memdialect.syntax.verbatim import RESOURCES, Excerpt, Verbatim

_HIDDEN = ("op_name__", RESOURCES)
_LOCATIONS = (UnknownLoc, FileLineColLoc, CallSiteLoc, NameLoc, FusedLoc)

# Weights are left out of the text until it is written. No decoded input has this character.
_GAP = "\ud800"
_LONGEST_COPIED = 1 << 12


class Writer(Printer):
    """The printer that custom forms are given, like MLIR's `OpAsmPrinter`."""

    def __init__(
        self, root: Operation | None = None, *, generic: bool = False, debuginfo: bool = False
    ) -> None:
        super().__init__(StringIO(), print_generic_format=generic, print_debuginfo=debuginfo)
        self.assume_verified = False
        self._parts: list[str] = []
        self._excerpts: list[Excerpt] = []
        self._texts: dict[int, tuple[str, Attribute]] = {}
        self._names = ValueNames(root)
        self._current: Operation | None = None

    def chunks(self) -> Iterator[str]:
        """All that was printed, in pieces that are never a second copy of the weights."""
        for index, piece in enumerate("".join(self._parts).split(_GAP)):
            yield from self._excerpts[int(piece)].chunks() if index % 2 else (piece,)

    def write(self, text: str) -> None:
        self._parts.append(text)

    @override
    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            text = text.replace("\n", "\n" + "  " * (self._indent if indent is None else indent))
        self._parts.append(text)

    @override
    def _write(self, content: str) -> None:
        self._parts.append(content)

    def new_line(self, extra_indent: int = 0) -> None:
        self._parts.append("\n" + "  " * (self._indent + extra_indent))

    # Attributes

    def text(self, attribute: Attribute) -> str:
        if known := self._texts.get(id(attribute)):
            return known[0]
        text = self._spell(attribute)
        self._texts[id(attribute)] = text, attribute
        return text

    def _spell(self, attribute: Attribute) -> str:
        if isinstance(attribute, Verbatim):
            excerpt = attribute.data
            suffix = "" if isinstance(excerpt.type, NoneAttr) else f" : {self.text(excerpt.type)}"
            if excerpt.length <= _LONGEST_COPIED:
                return "".join(excerpt.chunks()) + suffix
            self._excerpts.append(excerpt)
            return f"{_GAP}{len(self._excerpts) - 1}{_GAP}{suffix}"
        if isinstance(attribute, AffineMapAttr):
            return f"affine_map<{map_text(attribute.data)}>"
        if isinstance(attribute, AffineSetAttr):
            return f"affine_set<{set_text(attribute.data)}>"
        if isinstance(attribute, _LOCATIONS):
            return f"loc({location_text(attribute, self.text)})"
        outer, self._parts = self._parts, []
        try:
            super().print_attribute(attribute)
            return "".join(self._parts)
        finally:
            self._parts = outer

    @override
    def print_attribute(self, attribute: Attribute) -> None:
        self._parts.append(self.text(attribute))

    @override
    def print_string_literal(self, string: str) -> None:
        self._parts.append(quote(string))

    def texts(self, attributes: Iterable[Attribute]) -> str:
        return ", ".join(map(self.text, attributes))

    def symbol(self, name: str) -> str:
        return f"@{quote_if_needed(name)}"

    def dictionary(self, attributes: Mapping[str, Attribute], before: str = " ") -> str:
        """`before` and `{a = 1, b}`, or nothing if there is nothing to show."""
        entries = [
            quote_if_needed(key) + ("" if isinstance(value, UnitAttr) else f" = {self.text(value)}")
            for key, value in sorted(attributes.items())
            if key not in _HIDDEN
        ]
        return f"{before}{{{', '.join(entries)}}}" if entries else ""

    def result_types(self, types: Sequence[Attribute]) -> str:
        is_plain = len(types) == 1 and not isinstance(types[0], FunctionType)
        return self.text(types[0]) if is_plain else f"({self.texts(types)})"

    def location(self, location: Attribute) -> str:
        return f" {self.text(location)}" if self.print_debuginfo else ""

    # Values

    def value(self, value: SSAValue) -> str:
        if name := self._names.known.get(value):
            return name
        if isinstance(value, BlockArgument) and value.block.parent_op() is self._current:
            return self._names.name_argument(value)
        return self._names.name_early(cast(SSAValue, value))

    def values(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(map(self.value, values))

    def types(self, values: Iterable[SSAValue]) -> str:
        return ", ".join([self.text(value.type) for value in values])

    def typed_values(self, values: Sequence[SSAValue]) -> str:
        return f"({self.values(values)} : {self.types(values)})" if values else "()"

    def argument(self, argument: BlockArgument, attributes: str = "", colon: str = ": ") -> str:
        typed = f"{self.value(argument)}{colon}{self.text(argument.type)}"
        return f"{typed}{attributes}{self.location(argument.location)}"

    def assignments(self, new: Sequence[SSAValue], old: Sequence[SSAValue]) -> str:
        pairs = (f"{self.value(a)} = {self.value(b)}" for a, b in zip(new, old, strict=True))
        return f"({', '.join(pairs)})"

    @override
    def print_ssa_value(self, value: SSAValue) -> str:
        self._parts.append(name := self.value(value))
        return name[1:]

    # Regions

    def label(self, block: Block) -> str:
        return f"^{self._get_block_name(block)}"

    def region(self, region: Region, *, arguments: bool = False, terminator: bool = True) -> None:
        """With `terminator=False`, a terminator without operands or attributes is elided."""
        last = region.first_block.last_op if region.first_block else None
        is_needed = terminator or last is None or bool(last.operands or last.attributes)
        self.write(" ")
        self.print_region(region, arguments, False, is_needed)

    @override
    def print_region(
        self,
        region: Region,
        print_entry_block_args: bool = True,
        print_empty_block: bool = True,
        print_block_terminators: bool = True,
    ) -> None:
        blocks = list(region.blocks)
        labels = {block.name_hint for block in blocks}
        keep_labels = len(labels - {None}) == sum(block.name_hint is not None for block in blocks)
        for index, block in enumerate(blocks):
            hint = block.name_hint
            is_kept = hint and keep_labels and not Block.is_default_block_name(hint)
            self._blocks[block] = hint if hint and is_kept else f"bb{index}"
        self.write("{")
        with self._names.scope():
            for index, block in enumerate(blocks):
                is_bare = block.first_op is None and (print_empty_block or len(blocks) > 1)
                if index or is_bare or (block.args and print_entry_block_args):
                    arguments = ", ".join(map(self.argument, block.args))
                    self.new_line()
                    self.write(self.label(block) + (f"({arguments}):" if arguments else ":"))
                hidden = None if print_block_terminators or len(blocks) > 1 else block.last_op
                if hidden and not is_terminator(hidden, if_unknown=False):
                    hidden = None
                with self.indented():
                    for op in block.ops:
                        if op is not hidden:
                            self.new_line()
                            self.print_op(op)
        self.new_line()
        self.write("}")

    # The generic form

    @override
    def print_op_with_default_format(self, op: Operation) -> None:
        self.write(f"({self.values(op.operands)})")
        if op.successors:
            self.write(f"[{', '.join(map(self.label, op.successors))}]")
        if op.properties:
            properties = op.properties
            if names := MISNAMED_BY_XDSL.get(op.name):
                properties = {names.get(key, key): value for key, value in properties.items()}
            self.write(f"{self.dictionary(properties, ' <')}>")
        self.print_regions(op.regions)
        results = self.result_types(op.result_types)
        self.write(f"{self.dictionary(op.attributes)} : ({self.types(op.operands)}) -> {results}")

    @override
    def print_operation_type(self, op: Operation) -> None:
        self.print_function_type(op.operand_types, op.result_types)


def attribute_text(attribute: Attribute) -> str:
    writer = Writer()
    writer.print_attribute(attribute)
    return "".join(writer.chunks())
