"""A copy of a host's module for passes to work on, so that a failure costs the host nothing."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager
from copy import copy

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from memdialect.diagnostics import Note, PlanError, Remark, collect_remarks, emit_remark
from memdialect.ir.inherent import symbol_name
from memdialect.ir.ops import nested_ops
from memdialect.transforms.common.rewriting import copy_name


class ModuleTransaction:
    """
    What stands for an op keeps the very object that is its location, through every rewrite and
    clone. Each op of the copy gets an object of its own, which so leads back to the host's op even
    if all locations are unknown.
    """

    def __init__(self, original: ModuleOp) -> None:
        self.module = original.clone()
        self._original = original
        self._sources: dict[int, tuple[Attribute, Operation]] = {}
        self._pair(original, self.module)
        for source, op in zip(nested_ops(original), nested_ops(self.module), strict=True):
            self._pair(source, op)

    def _pair(self, source: Operation, op: Operation) -> None:
        op.location = copy(source.location)
        self._sources[id(op.location)] = (op.location, source)
        for old, new in zip(source.results, op.results, strict=True):
            if old.name_hint != new.name_hint:
                copy_name(old, new)

    def source_of(self, op: Operation) -> Operation:
        """The host's op that `op` stands for, or else the nearest around it."""
        inner: Operation | None = op
        while inner is not None and id(inner.location) not in self._sources:
            inner = inner.parent_op()
        return self._original if inner is None else self._sources[id(inner.location)][1]

    @contextmanager
    def blaming_sources(self) -> Generator[None]:
        """Errors and remarks from inside come out with the host's ops."""
        remarks: list[Remark] = []
        try:
            with collect_remarks() as remarks:
                yield
        except PlanError as error:
            error.op = None if error.op is None else self.source_of(error.op)
            error.notes = self._at_sources(error.notes)
            raise
        finally:
            for remark in remarks:
                notes = self._at_sources(remark.notes)
                emit_remark(self.source_of(remark.op), remark.message, notes)

    def _at_sources(self, notes: Iterable[Note]) -> tuple[Note, ...]:
        return tuple(
            note if note.op is None else Note(self.source_of(note.op), note.message)
            for note in notes
        )

    def commit(self) -> None:
        """Give the host's module the copy's contents. Functions and globals stay the same ops."""
        block = self._original.body.block
        symbols = {_symbol(op): op for op in block.ops if _symbol(op)}
        for op in list(block.ops):
            op.detach()
        for op in list(self.module.ops):
            op.detach()
            if (kept := symbols.pop(_symbol(op), None)) is not None:
                _swap_contents(kept, op)
            block.add_op(kept or op)
        self._original.attributes = self.module.attributes


def _symbol(op: Operation) -> tuple[type[Operation], str] | None:
    name = symbol_name(op)
    return None if name is None or op.results or op.operands else (type(op), name)


def _swap_contents(first: Operation, second: Operation) -> None:
    first.attributes, second.attributes = second.attributes, first.attributes
    first.properties, second.properties = second.properties, first.properties
    regions = [[op.detach_region(region) for region in op.regions] for op in (second, first)]
    for op, taken in zip((first, second), regions, strict=True):
        for region in taken:
            op.add_region(region)
