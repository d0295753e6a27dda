"""Reads a model as TOSA or linalg of static shapes, under symbols that no other model has."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FunctionType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from memdialect.diagnostics import PlanError
from memdialect.firmware import tflite
from memdialect.firmware.tflite import TensorFacts
from memdialect.firmware.toolchain import FIX_SHAPES, GENERIC_FORM, run_passes
from memdialect.ir.attributes import shape_of, text
from memdialect.ir.ops import defining_name, defining_operands, nested_ops, op_name
from memdialect.syntax import create_context, parse_module, print_module
from memdialect.syntax.reading import decode, read_input


@dataclass
class Model:
    """One model. Its module has one public function, which is called `name`."""

    name: str
    module: ModuleOp
    tensors: Mapping[str, TensorFacts]
    """By the name that the plan has for each, such as `input0`. Empty unless it was TFLite."""

    @property
    def function(self) -> FuncOp:
        return _entry(self.module, self.name)


def read_model(path: str, name: str) -> Model:
    """`path` holds a TFLite flatbuffer, or MLIR on tensors or on memrefs."""
    data, tensors = read_input(path, path), dict[str, TensorFacts]()
    if tflite.is_tflite(data):
        data, tensors = tflite.convert(data, path)
    elif path.lower().endswith(".tflite"):
        raise PlanError(None, f"'{path}' is not a TFLite flatbuffer")
    else:
        # mlir-opt takes no byte order mark. Bytecode, which it does take, comes back as it was.
        data = decode(data, f"'{path}'").encode("utf-8", "surrogateescape")
    module = parse_module(create_context(), run_passes(data, "", path, GENERIC_FORM), path)
    _refuse_leftovers(module, path)
    _rename_symbols(module, _entry(module, path), name)
    if _fix_batch(_entry(module, path)):
        inferred = run_passes(print_module(module).encode(), FIX_SHAPES, path, GENERIC_FORM)
        module = parse_module(create_context(), inferred, path)
        _return_static_shapes(_entry(module, path))
    return Model(name, module, tensors)


def _entry(module: ModuleOp, path: str) -> FuncOp:
    functions = (op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration)
    public = [op for op in functions if text(op.sym_visibility) in (None, "public")]
    if len(public) != 1:
        found = ", ".join(f"@{op.sym_name.data}" for op in public) or "none"
        raise PlanError(None, f"'{path}' must have one public function, but has {found}")
    return public[0]


def _refuse_leftovers(module: ModuleOp, path: str) -> None:
    """The converter succeeds even where it has left an op as it was."""
    found: set[str] = set()
    for op in nested_ops(module):
        name = op_name(op)
        if name.startswith(("tfl.", "tf.")):
            found.add(f"{name}, which has no TOSA form")
        elif name == "tosa.custom":
            found.add(f"the custom op {text(op.get_attr_or_prop('operator_name'))}")
        elif name.startswith(("tosa.variable", "ml_program.global")):
            found.add("variables, which MLIR 22 bufferizes wrongly (see --state)")
    if found:
        raise PlanError(None, f"'{path}' cannot be built: it has {'; '.join(sorted(found))}")


def _rename_symbols(module: ModuleOp, entry: FuncOp, name: str) -> None:
    """Give `entry` the model's name, and all else that the module defines that name as a prefix."""
    renamed: dict[Attribute, Attribute] = {}
    for op in module.ops:
        old = text(op.properties.get("sym_name"))
        is_defined = any(region.blocks for region in op.regions) or "initial_value" in op.properties
        if old is not None and is_defined:
            new = name if op is entry else f"{name}.{old}"
            op.properties["sym_name"] = StringAttr(new)
            renamed[SymbolRefAttr(old)] = SymbolRefAttr(new)
    for op in nested_ops(module):
        for key, value in op.properties.items():
            if isinstance(value, SymbolRefAttr):
                op.properties[key] = renamed.get(value, value)


def _fix_batch(function: FuncOp) -> bool:
    """Set the open first extent of each input to 1. True if there was any."""
    is_changed = False
    for argument in function.args:
        if isa(type_ := argument.type, TensorType) and shape_of(type_)[:1] == (DYNAMIC_INDEX,):
            fixed = TensorType(type_.element_type, (1, *shape_of(type_)[1:]))
            Rewriter.replace_value_with_new_type(argument, fixed)
            is_changed = True
    inputs = [argument.type for argument in function.args]
    function.function_type = FunctionType.from_lists(inputs, function.function_type.outputs.data)
    return is_changed


def _return_static_shapes(function: FuncOp) -> None:
    """Shape inference casts each result back to the type that the function declares."""
    if (end := function.get_return_op()) is None:
        return
    for index, value in enumerate(end.operands):
        if defining_name(value) == "tensor.cast":
            end.operands[index] = defining_operands(value)[0]
    function.update_function_type()
