"""Gives the symbols that a linker will see the module's prefix."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation

from memdialect.diagnostics import PlanError
from memdialect.dialect.attributes import PREFIX
from memdialect.ir.attributes import elements, text
from memdialect.ir.inherent import set_inherent, symbol_name
from memdialect.ir.ops import is_function, is_module, nested_ops, op_name, symbol_names
from memdialect.support.prefixes import without_prefix


def prefix_symbols(module: ModuleOp) -> None:
    """Rename what the module defines. Upstream gives even a private function external linkage."""
    if (prefix := text(module.attributes.get(PREFIX))) is None:
        return
    taken = symbol_names(module.body.block)
    names: dict[str, str] = {}
    for op in filter(_is_linked, module.ops):
        name = symbol_name(op) or ""
        if without_prefix(name, prefix) == name:
            names[name] = f"{prefix}_{name}"
            if names[name] in taken:
                raise PlanError(op, f"@{name} cannot get its prefix, since @{names[name]} exists")
            set_inherent(op, "sym_name", StringAttr(names[name]))
    # A nested module has symbols of its own.
    for top in (op for op in module.ops if names and not is_module(op)):
        for op in (top, *nested_ops(top)):
            for attributes in (op.properties, op.attributes):
                attributes.update({key: _renamed(each, names) for key, each in attributes.items()})


def _is_linked(op: Operation) -> bool:
    if is_function(op):
        return op.regions[0].first_block is not None
    is_public = text(op.get_attr_or_prop("sym_visibility")) in (None, "public")
    is_defined = op.get_attr_or_prop("initial_value") is not None
    return op_name(op) == "memref.global" and is_public and is_defined


def _renamed(attribute: Attribute, names: Mapping[str, str]) -> Attribute:
    if isinstance(attribute, SymbolRefAttr):
        root = attribute.root_reference.data
        return (
            SymbolRefAttr(names[root], attribute.nested_references) if root in names else attribute
        )
    if isinstance(attribute, DictionaryAttr):
        return DictionaryAttr({key: _renamed(each, names) for key, each in attribute.data.items()})
    if listed := elements(attribute):
        return ArrayAttr(_renamed(each, names) for each in listed)
    return attribute
