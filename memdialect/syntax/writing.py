"""From a module to text."""

from collections.abc import Iterator
from typing import TextIO, cast

from typing_extensions import override
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.traits import IsolatedFromAbove

from memdialect.ir.ops import op_name
from memdialect.syntax.dialects import FORM_MODULES, MISPRINTED_BY_XDSL
from memdialect.syntax.forms import form_of
from memdialect.syntax.lexer import quote
from memdialect.syntax.limits import room_for_nesting
from memdialect.syntax.verbatim import RESOURCES, has_more_values, type_of
from memdialect.syntax.writer import Writer


def print_module(
    module: ModuleOp,
    *,
    generic: bool = False,
    debuginfo: bool = False,
    elide_above: int | None = None,
    assume_verified: bool = False,
) -> str:
    """
    The text of a module and its resources, in custom form wherever that is exact. Constants with
    more than `elide_above` elements lose their values, unless those are all the same. An invalid op
    is printed in generic form, which `assume_verified` saves checking for.
    """
    writer = _ModuleWriter(module, generic, debuginfo, elide_above)
    writer.assume_verified = assume_verified
    return "".join(_chunks(module, writer))


def write_module(
    module: ModuleOp, stream: TextIO, *, generic: bool = False, debuginfo: bool = False
) -> None:
    """`print_module` into a stream, without a copy of the weights in memory."""
    for chunk in _chunks(module, _ModuleWriter(module, generic, debuginfo)):
        stream.write(chunk)


def _chunks(module: ModuleOp, writer: "_ModuleWriter") -> Iterator[str]:
    with room_for_nesting():
        writer.print_op(module)
    if resources := module.attributes.get(RESOURCES):
        writer.write("\n\n")
        writer.print_resources(resources)
    writer.write("\n")
    return writer.chunks()


class _ModuleWriter(Writer):
    """Prints each op in its custom form, or in generic form if that would lose information."""

    def __init__(
        self, module: ModuleOp, generic: bool, debuginfo: bool, elide_above: int | None = None
    ) -> None:
        super().__init__(module, generic=generic, debuginfo=debuginfo)
        self._inexact: set[Operation] = set()
        self._elide_above = elide_above

    @override
    def _spell(self, attribute: Attribute) -> str:
        if self._elide_above is not None and has_more_values(attribute, self._elide_above):
            return f"dense_resource<__elided__> : {self.text(cast(Attribute, type_of(attribute)))}"
        return super()._spell(attribute)

    @override
    def print_op(self, op: Operation) -> None:
        names: list[str] = []
        if op.results:
            text, names = self._names.name_results(op)
            self._parts.append(f"{text} = ")
        if op.regions:
            outer, self._current = self._current, op
            is_isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
            with self._names.scope(isolated=is_isolated):
                self._print_either_form(op)
            self._current = outer
        else:
            self._print_either_form(op)
        if self.print_debuginfo:
            self._parts.append(self.location(op.location))
        self._names.take(names)

    def _print_either_form(self, op: Operation) -> None:
        name = op_name(op)
        if not self.print_generic_format and op not in self._inexact:
            mark, indent = len(self._parts), self._indent
            try:
                if self._print_custom(op, name):
                    return
            except Exception:
                # The op is invalid, or its custom form would lose something.
                self._inexact.add(op)
                del self._parts[mark:]
                self._indent, self._current = indent, op
        self.write(quote(name))
        self.print_op_with_default_format(op)

    def _print_custom(self, op: Operation, name: str) -> bool:
        if form := form_of(name):
            self._parts.append(name)
            form.write(self, op)
            return True
        is_unreliable = name in MISPRINTED_BY_XDSL or name.partition(".")[0] in FORM_MODULES
        if is_unreliable or type(op).print is Operation.print:
            return False
        self._parts.append(name)
        op.print(self)
        return True

    def print_resources(self, resources: Attribute, opener: str = "{-#", closer: str = "#-}"):
        if not isinstance(resources, DictionaryAttr):
            self.print_attribute(resources)
            return
        self.write(opener)
        with self.indented():
            for index, (key, value) in enumerate(resources.data.items()):
                self.write("," if index else "")
                self.new_line()
                self.write(f"{key}: ")
                self.print_resources(value, "{", "}")
        self.new_line()
        self.write(closer)
