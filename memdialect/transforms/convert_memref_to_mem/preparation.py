"""Normalizes the input, and records in it what later passes must know of the options."""

from dataclasses import asdict

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, UnitAttr, i64
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.manager import Preserved
from memdialect.analysis.pools import pool_op
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.type_sizes import INDEX_ROOM
from memdialect.dialect.attributes import ASSUME_BORROWED, DATA_LAYOUT
from memdialect.ir.ops import nested_ops, op_name
from memdialect.targets import DataLayout
from memdialect.transforms.common.rewriting import rewrite_each
from memdialect.transforms.convert_memref_to_mem.attributions import AttributionsToAllocs
from memdialect.transforms.convert_memref_to_mem.input_checks import check_input

_NORMALIZED = ("memref.dim", "bufferization.dealloc", "bufferization.clone")


def prepare(program: Program) -> Preserved:
    """Check the input, normalize it, and record the options that later passes must follow."""
    ops = list(nested_ops(program.module))
    check_input(program, ops)
    is_changed = False
    if candidates := [op for op in ops if op_name(op) in _NORMALIZED]:
        from memdialect.transforms.convert_memref_to_mem.normal_forms import normalize

        is_changed = normalize(candidates)
    is_changed |= rewrite_each((op for op in ops if op.regions), AttributionsToAllocs(program))
    missing = [pool_op(pool) for pool in program.target.pools if pool.name not in program.pools.ops]
    Rewriter.insert_op(missing, InsertPoint.at_start(program.module.body.block))
    if program.target.assume_borrowed:
        program.module.attributes[ASSUME_BORROWED] = UnitAttr()
    if program.sizes.layout != DataLayout():
        numbers = {k: n for k, n in asdict(program.sizes.layout).items() if isinstance(n, int)}
        numbers[INDEX_ROOM] = program.sizes.index_room
        recorded = {name: IntegerAttr(number, i64) for name, number in numbers.items()}
        program.module.attributes[DATA_LAYOUT] = DictionaryAttr(recorded)
    return Preserved.unless(is_changed or missing)
