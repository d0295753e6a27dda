"""The `memdialect-run` command."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, ModuleOp
from xdsl.interpreter import Interpreter
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.tools.xdsl_run import xDSLRunMain
from xdsl.traits import CallableOpInterface, SymbolTable
from xdsl.utils.exceptions import DiagnosticException, InterpretationError, ParseError

from memdialect.cli.messages import Diagnostic, Sources, messages_at
from memdialect.cli.runtime import CLOSED_PIPE, INTERRUPTED, call_with_deep_stack
from memdialect.diagnostics import PlanError
from memdialect.dialect import InputsOp
from memdialect.interpreter import ExecutionError, Machine, ProgramExit, register_implementations
from memdialect.ir.attributes import shape_of
from memdialect.ir.ops import nested_ops, op_name
from memdialect.syntax import ReadError, create_context, parse_module, verify_module
from memdialect.syntax.reading import read_input
from memdialect.syntax.verbatim import type_of

__all__ = ["main"]

_PROGRAM = "memdialect-run"
_DESCRIPTION = "xdsl-run for planned programs. On mem IR it checks the plan, byte by byte."


class RunCommand(xDSLRunMain):
    """`xdsl-run` with our reader and interpreter functions, and errors that point at a line."""

    def __init__(self, argv: Sequence[str] | None) -> None:
        super().__init__(_DESCRIPTION, argv)
        self.ctx = create_context()
        if self.args.input_file == "-":
            self.args.input_file = None
        self.sources: dict[str, bytes] = {}

    def run(self) -> None:
        module = self._read()
        if not self.args.disable_verify:
            verify_module(module)
        interpreter = Interpreter(module, self.args.index_bitwidth or Interpreter.DEFAULT_BITWIDTH)
        self.register_implementations(interpreter)
        machine = register_implementations(interpreter)
        function = SymbolTable.lookup_symbol(module, self.args.symbol)
        if function is None or not function.has_trait(CallableOpInterface):
            raise PlanError(
                None, f"there is no function @{self.args.symbol}; name one with --symbol"
            )
        try:
            results = interpreter.call_op(function, self._arguments(machine, function))
            if self.args.verbose:
                _print_results([*results, *machine.outputs.values()])
        except (PlanError, BrokenPipeError):
            raise
        except Exception as error:
            # xDSL's functions refuse what they cannot run with exceptions of any kind.
            op = machine.running.innermost
            raise ExecutionError(op, _explained(error, op or function)) from error

    def _read(self) -> ModuleOp:
        path, name = self.args.input_file, self.get_input_name()
        frontend = self.args.frontend or Path(path or "").suffix.removeprefix(".")
        try:
            if frontend != "mlir" and frontend.partition("{")[0] in self.available_frontends:
                stream, extension = self.get_input_stream()
                with stream:
                    return self.parse_chunk(stream, extension) or ModuleOp([])
            if self.args.frontend not in (None, "mlir"):
                raise PlanError(None, f"there is no front end '{frontend}'")
        except OSError as error:
            raise PlanError(None, f"cannot read '{name}': {error.strerror or error}") from error
        self.sources[name] = read_input(path or None, name)
        return parse_module(self.ctx, self.sources[name], name)

    def _arguments(self, machine: Machine, function: Operation) -> tuple[Any, ...]:
        """Values after those of the parameters go to the function's `mem.inputs`."""
        parser = Parser(self.ctx, self.args.args, "--args")
        try:
            given = parser.parse_optional_undelimited_comma_separated_list(
                parser.parse_optional_attribute, parser.parse_attribute
            )
        except ParseError as error:
            raise PlanError(None, f"--args: {error.msg}") from error
        callable_ = function.get_trait(CallableOpInterface)
        assert callable_ is not None
        parameters = callable_.get_argument_types(function)
        inputs = {
            name.data: buffer.type
            for op in nested_ops(function)
            if isinstance(op, InputsOp)
            for name, buffer in zip(op.names, op.buffers, strict=True)
        }
        types = (*parameters, *inputs.values())
        if len(given or ()) != len(types):
            expected = ", ".join(map(str, types))
            raise PlanError(function, f"--args must give values of the types ({expected})")
        values: list[Any] = []
        for attribute, type_ in zip(given or (), types, strict=True):
            if not _suits(attribute, type_):
                raise PlanError(function, f"--args gives a {type_of(attribute)} for a {type_}")
            values.append(machine.interpreter.value_for_attribute(attribute, type_))
        machine.inputs = dict(zip(inputs, values[len(parameters) :], strict=True))
        return tuple(values[: len(parameters)])


def _suits(attribute: Attribute, type_: Attribute) -> bool:
    """Whether a constant has the shape and the elements of a memref. xDSL checks scalars."""
    if type_.name != MemRefType.name:
        return True
    if not isinstance(attribute, DenseIntOrFPElementsAttr):
        return False
    given, wanted = attribute.get_shape(), shape_of(type_)
    return (
        cast(DenseIntOrFPElementsAttr, attribute).get_element_type()
        == getattr(type_, "element_type", None)
        and len(given) == len(wanted)
        and all(n < 0 or n == extent for n, extent in zip(wanted, given, strict=True))
    )


def _explained(error: Exception, op: Operation) -> str:
    detail = str(error).strip().partition("\n")[0] or type(error).__name__
    if isinstance(error, InterpretationError) and "interpretation function" in detail:
        return f"the interpreter has no function for '{op_name(op)}'"
    return f"cannot run '{op_name(op)}': {detail}"


def _print_results(results: Sequence[Any]) -> None:
    if len(results) > 1:
        print("result: (", ",\n".join(f"    {each}" for each in results), ")", sep="\n")
    else:
        print(f"result: {results[0]}" if results else "result: ()")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's arguments, and return its exit status."""
    command = RunCommand(argv)
    try:
        call_with_deep_stack(command.run)
    except ProgramExit as end:
        return end.code if isinstance(end.code, int) else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return CLOSED_PIPE
    except ReadError as error:
        messages = [Diagnostic("error", error.position, error.message)]
    except PlanError as error:
        messages = messages_at("error", error.op, error.message, error.notes)
    except (ParseError, DiagnosticException) as error:
        messages = [Diagnostic("error", None, str(error))]
    else:
        return 0
    sys.stdout.flush()
    sys.stderr.write("".join(map(Sources(command.sources, _PROGRAM).format, messages)))
    return 1


if __name__ == "__main__":
    sys.exit(main())
