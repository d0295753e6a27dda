"""Parsing ops and whole files."""

import inspect
from typing import cast

from typing_extensions import override
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    DictionaryAttr,
    LocationAttr,
    ModuleOp,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from memdialect.support.suggestions import suggestion
from memdialect.syntax.dialects import (
    EXPECTED_RELEASE,
    FORM_MODULES,
    REPLACED_OPS,
    UPSTREAM_DIALECTS,
)
from memdialect.syntax.forms import form_of, forms_in
from memdialect.syntax.forms.form import Form
from memdialect.syntax.locations import LineCounter, with_fallback
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.resources import read_resources
from memdialect.syntax.verbatim import RESOURCES

_TENSOR_DIALECTS = ("tensor", "tosa", "stablehlo", "mhlo", "torch", "onnx")
_MAY_FOLLOW_OP = (
    Kind.PERCENT_IDENT,
    Kind.BARE_IDENT,
    Kind.R_BRACE,
    Kind.STRING_LIT,
    Kind.CARET_IDENT,
    Kind.HASH_IDENT,
    Kind.EXCLAMATION_IDENT,
    Kind.FILE_METADATA_BEGIN,
    Kind.EOF,
)


def _has_parser(op_class: type[Operation]) -> bool:
    return inspect.getattr_static(op_class, "parse") is not vars(Operation)["parse"]


def _advice(name: str) -> str:
    """What to do about an op whose custom form cannot be read."""
    dialect = name.partition(".")[0]
    advice = "print the input with --mlir-print-op-generic"
    if dialect in _TENSOR_DIALECTS:
        return f"bufferize the program first, or {advice}"
    if dialect in FORM_MODULES or "." not in name:
        return f"{EXPECTED_RELEASE}, and if its mlir-opt reads this, {advice}"
    return advice


def _unknown_op(name: str) -> str:
    if name in REPLACED_OPS:
        successor = REPLACED_OPS[name]
        return f"'{name}' is an op of an older MLIR; {EXPECTED_RELEASE}, which has '{successor}'"
    dialect, _, rest = name.partition(".")
    known = [form.name.partition(".")[2] for form in forms_in(dialect)]
    hint = suggestion(rest, known, 0.8, prefix=f"{dialect}.")
    return f"unknown op '{name}' in custom form{f'{hint} If not,' if hint else ';'} {_advice(name)}"


class ModuleReader(Reader):
    """Parses an upstream op by its `Form`, and any other op by its class."""

    def __init__(self, ctx: Context, text: str, name: str, first_line: int) -> None:
        super().__init__(ctx, text, name)
        self.location: LocationAttr = UNKNOWN_LOC
        """The location of the op being parsed, which the ops that it implies get too."""
        self._lines = LineCounter(text, name, first_line)
        self._classes: dict[str, type[Operation]] = {}

    def read_file(self) -> ModuleOp:
        start = self._lines.location(0)
        ops: list[Operation] = []
        resources: dict[str, Attribute] = {}
        while (kind := self.token.kind) is not Kind.EOF:
            if kind in (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind is Kind.FILE_METADATA_BEGIN:
                read_resources(self, resources)
            else:
                ops.append(self.parse_operation())
        for name in self.forward_ssa_references:
            self.raise_error(f"use of undefined value '%{name}'", self._first_uses[name])
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            module = ops[0]
        else:
            module = ModuleOp(ops)
            module.location = start
        if resources:
            module.attributes[RESOURCES] = DictionaryAttr(resources)
        return module

    @override
    def parse_operation(self) -> Operation:
        results = self._parse_op_result_list()
        start = self.pos
        outer, read_at = self.location, self._lines.location(start)
        self.location = read_at
        try:
            op = self._read_generic() if self.at('"') else self.read_custom()
        except VerifyException as error:
            self.raise_error(str(error), start)
        self.location = outer
        written = self.parse_optional_location()
        op.location = read_at if written is None else with_fallback(written, read_at)
        if results and len(op.results) != (bound := sum(count for _, count in results)):
            self.raise_error(f"op has {len(op.results)} results, but {bound} are named", start)
        first = 0
        for span, count in results:
            name = self.source[span.start + 1 : span.end]
            self._register_ssa_definition(name, op.results[first : first + count], span)
            first += count
        return op

    @override
    def _parse_op_result_list(self) -> list[tuple[Span, int]]:
        if not self.at_value():
            return []
        results = self.separated(
            lambda: (self.new_name(), max(self.integer(), 1) if self.accept(":") else 1)
        )
        self.require("=")
        return results

    def read_custom(self) -> Operation:
        token = self.token
        if token.kind is not Kind.BARE_IDENT:
            self.fail_expecting("an operation")
        name, depth = token.text, len(self._scopes)
        dialects = self._parser_state.dialect_stack
        if "." not in name:
            candidates = (f"{dialect}.{name}" for dialect in ("func", *reversed(dialects)))
            name = next((each for each in candidates if self._is_known(each)), name)
        form, dialect = form_of(name), name.partition(".")[0]
        op_class = None if dialect in FORM_MODULES else self._registered_class(name)
        if form is None and op_class is None:
            self.raise_error(_unknown_op(name))
        self.advance()
        try:
            if form:
                op = self.create(form, form.read(self))
            else:
                dialects.append(dialect)
                op = cast(type[Operation], op_class).parse(self)
                dialects.pop()
            if self._parser_state.current_token.kind not in _MAY_FOLLOW_OP:
                self.fail_expecting("an operation or '}'")
            return op
        except Exception as error:
            # No advice helps with a file that is cut short, and an op in a region has its own.
            is_elsewhere = len(self._scopes) > depth or self.token.kind is Kind.EOF
            if is_elsewhere or dialect not in UPSTREAM_DIALECTS:
                raise
            detail = error.msg if isinstance(error, ParseError) else str(error)
            if form and not detail.lower().startswith("expected"):
                raise
            why = f" ({detail})" if detail and (op_class is None or _has_parser(op_class)) else ""
            at = error.span.start if why and isinstance(error, ParseError) else token.start
            # What is missing at the end of an op is noticed only on the next line.
            if not self.source[self.source.rfind("\n", 0, at) + 1 : at].strip():
                at = token.start
            self.raise_error(f"cannot read '{name}' in custom form{why}; {_advice(name)}", at)

    def _is_known(self, name: str) -> bool:
        if name.partition(".")[0] in FORM_MODULES:
            return form_of(name) is not None
        return self._registered_class(name) is not None

    def _registered_class(self, name: str) -> type[Operation] | None:
        op_class = self.ctx.get_optional_op(name)
        return None if op_class is None or issubclass(op_class, UnregisteredOp) else op_class

    def _read_generic(self) -> Operation:
        start = self.pos
        name = self.parse_str_literal()
        uses = self.bracketed("(", self.use, ")")
        successors = self.parse_optional_successors() or []
        properties: dict[str, Attribute] = {}
        if self.accept("<"):
            properties = self.attribute_dictionary()
            self.require(">")
        regions = self.parse_region_list()
        attributes = self.attribute_dictionary()
        self.require(":")
        operands = self.resolve(uses, self.bracketed("(", self.parse_type, ")"))
        if not self.at("->"):
            self.fail_expecting("'->'")
        results = self.arrow_types()
        if form := form_of(name):
            parts = Parts([operands], results, attributes, regions, successors)
            return self.create(form, parts, properties)

        op_class = self._classes.get(name) or self._generic_class(name, start)
        self._classes[name] = op_class
        if issubclass(op_class, IRDLOperation):
            for key in op_class.get_irdl_definition().properties:
                if key in attributes and key not in properties:
                    properties[key] = attributes.pop(key)
        return op_class.create(
            operands=operands,
            result_types=results,
            properties=properties,
            attributes=attributes,
            successors=successors,
            regions=regions,
        )

    def _generic_class(self, name: str, start: int) -> type[Operation]:
        dialect = name.partition(".")[0]
        if not name:
            self.raise_error("the name of an op cannot be empty", start)
        if dialect not in UPSTREAM_DIALECTS:
            if op_class := self._registered_class(name):
                return op_class
            # A plug-in defines its whole dialect, but one of xDSL's may only share the name.
            is_plug_in = dialect in self.ctx.registered_dialect_names
            if (
                is_plug_in and dialect not in get_all_dialects()
            ) or not self.ctx.allow_unregistered:
                self.raise_error(f"unknown op '{name}'", start)
        return UnregisteredOp.with_name(name)

    def create(
        self, form: Form, parts: Parts, properties: dict[str, Attribute] | None = None
    ) -> Operation:
        """Build the op of a form. Properties may be among the attributes, as MLIR allows."""
        if properties is None:
            form.add_implied(self, parts)
            properties = {}
        attributes = parts.attributes
        for key in [key for key in attributes if key in form.properties]:
            properties[key] = attributes.pop(key)
        for key, default in form.defaults.items():
            if key not in properties:
                properties[key] = self.attribute_from(default)
        if form.name not in self._classes:
            self._classes[form.name] = self._registered_class(form.name) or form.op_class
        op_class = self._classes[form.name]
        if not form.ignored_by_xdsl.isdisjoint(properties):
            op_class = form.op_class
        op = op_class.create(
            operands=[value for group in parts.operands for value in group],
            result_types=parts.results,
            attributes=attributes,
            successors=parts.successors,
            regions=parts.regions,
            location=self.location,
        )
        # Set last, because xDSL's classes add defaults that MLIR's do not.
        op.properties = properties
        return op

    @override
    def implied(self, name: str, parts: Parts) -> Operation:
        return self.create(cast(Form, form_of(name)), parts)
