"""The state of one run, and the adapter from our rules to xDSL's interpreter."""

import operator
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ShapedType, UnrankedMemRefType
from xdsl.interpreter import (
    Interpreter,
    InterpreterFunctions,
    PythonValues,
    ReturnedValues,
    Successor,
    impl,
    impl_callable,
    impl_terminator,
    register_impls,
)
from xdsl.interpreters.builtin import BuiltinFunctions
from xdsl.interpreters.shaped_array import ShapedArray
from xdsl.interpreters.utils.ptr import TypedPtr
from xdsl.ir import Attribute, BlockArgument, Operation, Region, SSAValue
from xdsl.traits import CallableOpInterface, IsTerminator

from memdialect.dialect import AllocOp
from memdialect.interpreter.arrays import StridedArray, TrackedPtr
from memdialect.interpreter.encodings import (
    Encoding,
    FloatEncoding,
    IntegerEncoding,
    VectorEncoding,
    encoding_of,
)
from memdialect.interpreter.frames import CallSites, FrameInstance
from memdialect.interpreter.memory import BufferInstance, ExecutionError, RunningOps, TrackedBytes
from memdialect.ir.affine import Applied, Index
from memdialect.ir.cfg import exits
from memdialect.ir.inherent import symbol_name
from memdialect.ir.ops import is_function, nested_ops, op_name
from memdialect.ir.strided import StridedAlgebra

Action: TypeAlias = Callable[..., Any]
"""
Runs an op. It takes plain Python values, and gives nothing, the one result or all the results.
That of a terminator gives xDSL's `ReturnedValues` or `Successor`.
"""
Rule: TypeAlias = Callable[["Machine", Operation], Action]
"""Decodes an op, when it first runs."""
_Outcome: TypeAlias = tuple[ReturnedValues | Successor | None, PythonValues]

_PAGE = 4096
"""An address keeps alignments up to this."""
_CACHED_INTEGERS = 4096


class _Unwinding(BaseException):
    """Carries an error past the calls around it, for each of which xDSL would print the module."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class RuleTable(dict[str, Rule]):
    """Rules by the name of their op."""

    def define(self, names: str | Iterable[str]) -> Callable[[Rule], Rule]:
        def add(rule: Rule) -> Rule:
            self.update(dict.fromkeys(names.split() if isinstance(names, str) else names, rule))
            return rule

        return add


def evaluator(op: Operation, operands: Sequence[Any]) -> Callable[[Index], int]:
    """Gives the number that an index stands for, when `op` runs with these operands."""
    values = dict(zip(op.operands, operands, strict=True))

    def evaluate(index: Index) -> int:
        if isinstance(index, Applied):
            dimensions = [values[each] for each in index.dimensions]
            return index.expression.eval(dimensions, [values[each] for each in index.symbols])
        return index if isinstance(index, int) else values[index]

    return evaluate


def packed(op: Operation, results: Sequence[Any]) -> Any:
    """What the action of an op with any number of results gives."""
    return results[0] if len(op.results) == 1 else results


INTEGERS = StridedAlgebra[int](lambda number: cast(int, number), operator.add, operator.mul)


def _converted(converters: Iterable[Callable[[Any], Any]], values: Iterable[Any]) -> list[Any]:
    return [convert(value) for convert, value in zip(converters, values, strict=True)]


def plain_scalar(value: Any) -> Any:
    return value.value.data if isinstance(value, IntegerAttr | FloatAttr) else value


class Machine:
    """What our interpreter functions share. Hosts use `inputs`, `outputs` and `running`."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.inputs: dict[str, ShapedArray[Any]] = {}
        """By name, what `mem.inputs` finds in its buffers."""
        self.outputs: dict[str, ShapedArray[Any]] = {}
        """By name, what `mem.outputs` has last left in its buffers."""
        self.running = RunningOps()
        self.frame = self._root = FrameInstance()
        self.iterations: list[Sequence[int]] = []
        """The indices at which each running linalg op is."""
        self.globals: dict[Operation, StridedArray] = {}
        self.transfers: dict[tuple[BufferInstance, int], list[Callable[[], None]]] = {}
        """The copies that are in flight, by the byte of their tag."""
        self._encodings: dict[Attribute, Encoding | None] = {}
        self._wrappers: dict[Attribute, Callable[[Any], Any]] = {}
        self._adopted: dict[int, BufferInstance] = {}
        self._addresses: dict[BufferInstance, int] = {}
        self._next_address = _PAGE
        self._steps: dict[Operation, Callable[[PythonValues], _Outcome]] = {}
        interpreter.listeners += (self.running,)

    def fail(self, message: str) -> NoReturn:
        raise ExecutionError(self.running.innermost, message)

    def _encoding_or_none(self, type_: Attribute) -> Encoding | None:
        if type_ not in self._encodings:
            self._encodings[type_] = encoding_of(type_, self.interpreter.index_bitwidth)
        return self._encodings[type_]

    def encoding(self, type_: Attribute) -> Encoding:
        return self._encoding_or_none(type_) or self.fail(f"cannot keep a {type_} in memory")

    def element_encoding(self, value: SSAValue) -> Encoding:
        """That of the elements of a memref or a vector, or of a scalar itself."""
        return self.encoding(getattr(value.type, "element_type", value.type))

    def address_of(self, pointer: TrackedPtr) -> int:
        """Each buffer has addresses of its own, so that an address still tells its buffer."""
        buffer = pointer.buffer
        if buffer not in self._addresses:
            self._addresses[buffer] = self._next_address + buffer.start % _PAGE
            self._next_address += (buffer.size // _PAGE + 2) * _PAGE
        return self._addresses[buffer] + pointer.byte

    def pointer_to(self, address: int, encoding: Encoding) -> TrackedPtr:
        for buffer, start in reversed(self._addresses.items()):
            if start <= address <= start + buffer.size:
                return TrackedPtr(buffer, address - start, encoding)
        self.fail(f"no buffer has the address {address:#x}")

    def strided(self, array: ShapedArray[Any]) -> StridedArray:
        """The same memory, if the caller or another implementation has made the array."""
        if isinstance(array, StridedArray):
            return array
        raw = array.data_ptr.raw
        if id(raw.memory) not in self._adopted:
            whole = BufferInstance(self.running, None, TrackedBytes(raw.memory), 0, len(raw.memory))
            self._adopted[id(raw.memory)] = whole
        encoding = self.encoding(array.element_type)
        base = TrackedPtr(self._adopted[id(raw.memory)], raw.offset, encoding)
        return StridedArray(base, INTEGERS.dense(array.shape))

    def _unwrapper(self, type_: Attribute) -> Callable[[Any], Any]:
        """From the interpreter's value of this type to a plain one."""
        if isinstance(self._encoding_or_none(type_), VectorEncoding):
            return lambda array: np.array(array.data, object).reshape(array.shape)
        is_array = isinstance(type_, ShapedType) or type_.name == UnrankedMemRefType.name
        return self.strided if is_array else plain_scalar

    def _wrapper(self, type_: Attribute) -> Callable[[Any], Any]:
        """From a plain value to the interpreter's, whose form depends on the version of xDSL."""
        if type_ not in self._wrappers:
            encoding, convert = self._encoding_or_none(type_), self.interpreter.value_for_attribute

            def wrap(value: Any) -> Any:
                if isinstance(encoding, IntegerEncoding):
                    return convert(IntegerAttr(encoding.fit(value), encoding.type), encoding.type)
                if isinstance(encoding, FloatEncoding):
                    return convert(FloatAttr(encoding.fit(value), encoding.type), type_)
                if isinstance(encoding, VectorEncoding):
                    lanes = [encoding.lane.fit(each) for each in np.ravel(value)]
                    elements = TypedPtr[Any].new(lanes, xtype=encoding.lane.type)
                    return ShapedArray(elements, list(encoding.shape))
                return value

            is_integer = isinstance(encoding, IntegerEncoding)
            self._wrappers[type_] = lru_cache(_CACHED_INTEGERS)(wrap) if is_integer else wrap
        return self._wrappers[type_]

    def wrap(self, values: Iterable[SSAValue], plain: Iterable[Any]) -> PythonValues:
        return tuple(self._wrapper(v.type)(each) for v, each in zip(values, plain, strict=True))

    def region(
        self, region: Region, given: Sequence[BlockArgument] | None = None
    ) -> Callable[..., list[Any]]:
        """A function that runs `region` on plain values: those of `given`, or of all arguments."""
        if region.first_block is None:
            return list
        every = region.first_block.args
        wrappers = {
            each.index: self._wrapper(each.type) for each in (every if given is None else given)
        }
        ends = exits(region)
        unwrappers = [self._unwrapper(type_) for type_ in (ends[0].operand_types if ends else ())]

        def run(*arguments: Any) -> list[Any]:
            wrapped: list[Any] = [None] * len(every)
            for (index, wrap), argument in zip(wrappers.items(), arguments, strict=True):
                wrapped[index] = wrap(argument)
            yielded = self.interpreter.run_ssacfg_region(region, tuple(wrapped))
            return _converted(unwrappers, yielded)

        return run

    @contextmanager
    def inside(self, frame: FrameInstance, op: Operation) -> Generator[None]:
        """Run in `frame`, whose storage `op` frees at the end."""
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame, frame.duration.ended_by = outer, op

    @cached_property
    def _call_sites(self) -> CallSites:
        return CallSites(self.interpreter.module)

    def _call(self, function: Operation, arguments: PythonValues) -> PythonValues:
        body, name = function.regions[0], symbol_name(function) or ""
        if body.first_block is None or body.first_block.first_op is None:
            return self.interpreter.call_external(name, function, arguments)
        frame = self._call_sites.frame(function, self.running.innermost, self.frame)
        is_outermost = self.frame is self._root
        try:
            with self.inside(frame, function):
                return self.interpreter.run_ssacfg_region(body, arguments, name)
        except (Exception, _Unwinding) as raised:
            error = raised.error if isinstance(raised, _Unwinding) else raised
        raise error if is_outermost else _Unwinding(error)

    def _step(self, rule: Rule, op: Operation) -> Callable[[PythonValues], _Outcome]:
        action = rule(self, op)
        unwrappers = [self._unwrapper(type_) for type_ in op.operand_types]
        wrappers = [self._wrapper(type_) for type_ in op.result_types]

        def step(arguments: PythonValues) -> _Outcome:
            found = action(*_converted(unwrappers, arguments))
            if isinstance(found, ReturnedValues | Successor):
                return found, ()
            results = (found,) if len(wrappers) == 1 else found or ()
            return None, tuple(_converted(wrappers, results))

        return step

    def _implementation(self, op_type: type[Operation], rule: Rule) -> Any:
        def run(_: InterpreterFunctions, __: Interpreter, op: Operation, args: PythonValues) -> Any:
            if op not in self._steps:
                self._steps[op] = self._step(rule, op)
            return self._steps[op](args)

        def results(*given: Any) -> PythonValues:
            return run(*given)[1]

        # xDSL takes any unregistered op for a terminator, but lets one go on to the next op.
        if op_type.has_trait(IsTerminator):
            return impl_terminator(op_type)(run)
        return cast(Any, impl(op_type)(results))

    def register(self, rules: Mapping[str, Rule]) -> None:
        """xDSL finds functions by an op's class, which for one name depends on who read the IR."""
        methods: dict[str, Any] = {}
        for op in nested_ops(self.interpreter.module):
            name, key = op_name(op), str(id(type(op)))
            if key in methods:
                continue
            if name in rules:
                methods[key] = self._implementation(type(op), rules[name])
            elif is_function(op) and op.has_trait(CallableOpInterface, value_if_unregistered=False):
                if name == "func.func" or any(isinstance(each, AllocOp) for each in nested_ops(op)):
                    methods[key] = impl_callable(type(op))(lambda _, __, f, a: self._call(f, a))
        functions = register_impls(type("MachineFunctions", (BuiltinFunctions,), methods))
        self.interpreter.register_implementations(functions(), override=True)
