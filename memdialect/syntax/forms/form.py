"""Declarative definitions of upstream ops, and the parser, verifier and printer they drive."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

from xdsl.ir import Attribute, Block, Operation, OpTraits, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator, OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from memdialect.ir.interning import segments_attr
from memdialect.ir.ops import is_terminator
from memdialect.syntax.dialects import EXPECTED_RELEASE
from memdialect.syntax.forms.properties import ANY, Property
from memdialect.syntax.forms.signature import (
    SEGMENTS,
    Match,
    Signature,
    TypeFunctions,
    demand,
    demand_types,
)
from memdialect.syntax.forms.template import Template
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer


@dataclass(frozen=True)
class Form:
    """The definition of an upstream op, as ODS gives it: operands, verifier and assembly format."""

    name: str
    """Several names, with spaces between them, until `each` has made a form for every one."""
    types: str
    """Its operands and results, in the notation of signature.py."""
    syntax: str | tuple[Callable[[Reader], Parts], Callable[[Writer, Match], None]]
    """A format in the notation of template.py, or a parser and a printer that raises if lossy."""
    props: Mapping[str, Property] = field(default_factory=lambda: {})
    check: Callable[[Match], None] | None = None
    functions: TypeFunctions = field(default_factory=lambda: {})
    regions: int | None = 0
    """How many, or None for any number."""
    ends_in: str | None = None
    """The terminator of regions that have a single block; "" if that block needs none."""
    implicit: bool = False
    """The custom form leaves that terminator out."""
    successors: int | None = 0
    parents: Collection[str] = ()
    pure: bool = False
    terminator: bool = False
    isolated: bool = False
    ignored_by_xdsl: frozenset[str] = frozenset()
    """Properties that xDSL's passes would overlook if the op had xDSL's class."""

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.types, self.functions)

    @cached_property
    def properties(self) -> Mapping[str, Property]:
        return {**self.props, SEGMENTS: ANY.optional} if self.signature.is_segmented else self.props

    @cached_property
    def defaults(self) -> dict[str, str]:
        return {name: kind.default for name, kind in self.props.items() if kind.default}

    @cached_property
    def _template(self) -> Template:
        return Template(cast(str, self.syntax), self.signature, self.props, self.implicit)

    @cached_property
    def op_class(self) -> type[Operation]:
        """A class for an op that xDSL lacks. Unless it is pure, its effects are unknown to xDSL."""
        flags: list[tuple[bool, OpTrait]] = [
            (self.pure, Pure()),
            (self.terminator, IsTerminator()),
            (self.isolated, IsolatedFromAbove()),
            (self.ends_in == "", NoTerminator()),
        ]
        form = self

        class _FormOp(Operation):
            name = form.name
            traits = OpTraits(lambda: tuple(trait for is_set, trait in flags if is_set))

            def verify_(self) -> None:
                form.verify(self)

        return _FormOp

    def read(self, reader: Reader) -> Parts:
        if not isinstance(self.syntax, str):
            return self.syntax[0](reader)
        found = self._template.read(reader)
        uses = [found.uses.get(group.name, ()) for group in self.signature.operands]
        results: list[Attribute] = []
        if function := found.function_type:
            every_use = [use for group in uses for use in group]
            values = iter(reader.resolve(every_use, function.inputs.data))
            operands = [[next(values) for _ in group] for group in uses]
            results += function.outputs.data
        else:
            operands: list[list[SSAValue]] = []
            for group, used in zip(self.signature.operands, uses, strict=True):
                kind: Any = (
                    group.type(found.types, found.attributes) if used or group.variable else ()
                )
                types = cast(object, kind) if isinstance(kind, list) else [kind] * len(used)
                operands.append(reader.resolve(used, cast(list[Attribute], types)))
            for group in self.signature.results:
                if group.count != "?" or group.variable or found.has_optional_result:
                    kind = group.type(found.types, found.attributes)
                    demand(kind is not None, "expected a value with a type")
                    results += cast(list[Attribute], kind if isinstance(kind, list) else [kind])
        return Parts(operands, results, found.attributes, found.regions, found.successors)

    def add_implied(self, reader: Reader, parts: Parts) -> None:
        """Add what the custom form elides: operand segment sizes, empty blocks and terminators."""
        if self.signature.is_segmented:
            parts.attributes[SEGMENTS] = segments_attr(*map(len, parts.operands))
        if self.implicit or self.ends_in == "":
            if parts.regions and parts.regions[0].first_block is None:
                parts.regions[0].add_block(Block())
        if self.implicit and self.ends_in:
            for block in filter(None, (region.last_block for region in parts.regions)):
                if not (block.last_op and is_terminator(block.last_op, if_unknown=False)):
                    block.add_op(_empty_terminator(reader, self.ends_in))

    def verify(self, op: Operation) -> Match:
        for name, kind in self.props.items():
            if (value := op.properties.get(name)) is None:
                if kind.is_required:
                    raise VerifyException(f"needs the property '{name}'; {EXPECTED_RELEASE}")
            elif not kind.accepts(value):
                raise VerifyException(f"has an invalid '{name}'")
        match = self.signature.match(op)
        if self.regions not in (None, len(op.regions)):
            raise VerifyException(f"needs {self.regions} regions")
        if self.successors not in (None, len(op.successors)):
            raise VerifyException(f"needs {self.successors} successors")
        if self.parents and ((parent := op.parent_op()) is None or parent.name not in self.parents):
            raise VerifyException(f"must be directly inside {' or '.join(self.parents)}")
        if self.ends_in is not None:
            self._verify_single_blocks(op)
        if self.check:
            self.check(match)
        return match

    def _verify_single_blocks(self, op: Operation) -> None:
        for index, region in enumerate(op.regions):
            block = region.first_block
            demand(block is region.last_block, "needs regions of a single block")
            demand(block or index, "needs a block in its region")
            last = block.last_op if block else None
            if block and self.ends_in and not (last and last.name == self.ends_in):
                raise VerifyException(f"needs its regions to end in '{self.ends_in}'")

    def write(self, out: Writer, op: Operation) -> None:
        """Raises if the op is invalid or its custom form would not read back the same."""
        match = self.signature.match(op) if out.assume_verified else self.verify(op)
        demand(op.properties.keys() <= self.properties.keys(), "has an unknown property")
        demand(op.attributes.keys().isdisjoint(self.properties), "has a misplaced property")
        if not isinstance(self.syntax, str):
            self.syntax[1](out, match)
            return
        others = other_attributes(op, *self._template.shown)
        for name, default in self.defaults.items():
            if name in others and out.text(others[name]) == default:
                del others[name]
        demand(not others or "#" in self.syntax, "has attributes")
        self._template.write(out, match, others)


def each(*forms: Form) -> list[Form]:
    """Expand forms such as `arith.addf subf` into one form for each name."""
    expanded: list[Form] = []
    for form in forms:
        dialect, _, names = form.name.partition(".")
        expanded += [replace(form, name=f"{dialect}.{name}") for name in names.split()]
    return expanded


def yield_form(name: str, *parents: str) -> Form:
    syntax = "#{ %values : !Ts}"
    return Form(name, "values:Ts*", syntax, parents=parents, terminator=True, pure=True)


def other_attributes(op: Operation, *shown: str) -> dict[str, Attribute]:
    """The properties and attributes that go in the dictionary of a custom form."""
    merged = op.properties | op.attributes
    return {name: value for name, value in merged.items() if name not in shown and name != SEGMENTS}


def check_block(region: Region, arguments: Sequence[Attribute], yields: Sequence[Attribute] | None):
    """Verify the types of a region's entry arguments, and of the operands of its terminator."""
    block = region.first_block
    if block is None:
        raise VerifyException("needs a block in its region")
    demand_types(block.args, arguments, "the arguments of its region")
    if yields is not None and block.last_op:
        demand_types(block.last_op.operands, yields, f"the operands of '{block.last_op.name}'")


def _empty_terminator(reader: Reader, name: str) -> Operation:
    regions = [Region(Block())] if name == "scf.forall.in_parallel" else []
    return reader.implied(name, Parts(regions=regions))
