"""Planned programs through xDSL's `ptr` dialect to LLVM, and its stencil lowering before that."""

from pathlib import Path

import pytest

from memdialect import PlanError, plan_module
from memdialect.syntax import print_module
from tests import upstream
from tests.back_ends.pipelines import TO_LLVM, run_through_llvm, xdsl_opt
from tests.interpreter.harness import interpret, placed, transformed
from tests.stencils import smoothing

TRAPS = Path(__file__).parents[1] / "planning" / "programs" / "traps"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("alias_views", ""),
        ("alias_select", "arena=global"),
        ("alias_block_args", ""),
        ("alignment_requested", ""),
        ("alignment_requested", "arena=global"),
        ("call_callee_temporaries", "arena=global"),
        ("layout_strided_offset", ""),
        ("loop_ping_pong", "arena=global"),
        ("loop_while", "typed-storage=true"),
        ("size_dynamic", ""),
        ("size_index", ""),
    ],
)
def test_results(name, options):
    path = TRAPS / f"{name}.mlir"
    plan = f"mem-plan{{entry=main {options}}},convert-linalg-to-loops"
    module = xdsl_opt(path.read_text(), f"{plan},{TO_LLVM}")
    assert run_through_llvm(module) == path.with_suffix(".expected").read_text()


VIEWS = """
memref.global "private" constant @x : memref<3x4xi32> =
  dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]>
memref.global "private" @two : memref<i64> = dense<2>
!rows = memref<?x4xi32, strided<[4, 1], offset: 4>>
!part = memref<?x?xi32, strided<[4, ?], offset: 5>>
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %two = memref.get_global @two : memref<i64>
  %w = memref.load %two[] : memref<i64>
  %n = arith.index_cast %w : i64 to index
  %x = memref.get_global @x : memref<3x4xi32>
  %rows = memref.subview %x[1, 0] [%n, 4] [1, 1] : memref<3x4xi32> to !rows
  %part = memref.subview %rows[0, 1] [%n, %n] [1, %n] : !rows to !part
  %t = memref.alloc(%n, %n) : memref<?x?xi32>
  memref.copy %part, %t : !part to memref<?x?xi32>
  %flat = memref.collapse_shape %t [[0, 1]] : memref<?x?xi32> into memref<?xi32>
  %count = memref.dim %flat, %c0 : memref<?xi32>
  scf.for %i = %c0 to %count step %c1 {
    %v = memref.load %flat[%i] : memref<?xi32>
    vector.print %v : i32
  }
  %first = memref.reinterpret_cast %rows to offset: [1], sizes: [1], strides: [1]
    : !rows to memref<1xi32, strided<[1], offset: 1>>
  %v = memref.load %first[%c0] : memref<1xi32, strided<[1], offset: 1>>
  vector.print %v : i32
  memref.dealloc %t : memref<?x?xi32>
  return
}
"""


def test_dynamic_views_and_copies():
    module = xdsl_opt(VIEWS, f"mem-plan,{TO_LLVM}")
    assert run_through_llvm(module).split() == upstream.run(VIEWS).split() == "6 8 10 12 2".split()


def test_a_size_that_a_pointer_has_lost_is_an_error():
    text = """func.func @f(%m: memref<?x?xf32>, %i: index) -> f32 {
      %x = memref.load %m[%i, %i] : memref<?x?xf32>
      return %x : f32
    }"""
    with pytest.raises(PlanError, match="is not in the type of a memref"):
        transformed(text, "mem-lower-for-xdsl")


STENCIL = smoothing(-4, 8)
STENCIL_MAIN = """
func.func @main() {
  %x = memref.alloca() : memref<12xf64>
  %y = memref.alloca() : memref<12xf64>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c12 = arith.constant 12 : index
  scf.for %i = %c0 to %c12 step %c1 {
    %n = arith.index_cast %i : index to i32
    %v = arith.sitofp %n : i32 to f64
    memref.store %v, %x[%i] : memref<12xf64>
  }
  func.call @smooth(%x, %y) : (memref<12xf64>, memref<12xf64>) -> ()
  scf.for %i = %c4 to %c8 step %c1 {
    %v = memref.load %y[%i] : memref<12xf64>
    vector.print %v : f64
  }
  func.return
}"""


def test_xdsls_stencil_lowering():
    values = list(map(float, range(12)))
    for _ in range(4):
        values = [left * left - right for left, right in zip(values, values[2:], strict=False)]
    expected = "".join(f"{value:g}\n" for value in values)
    module = xdsl_opt(STENCIL, "convert-stencil-to-ll-mlir")
    text = print_module(module).partition("{")[2].rpartition("}")[0] + STENCIL_MAIN
    pool = plan_module(module).pool("default")
    assert (pool.before, pool.after) == (8 * (13 + 10 + 7), 8 * (13 + 10))
    assert interpret(placed(text)) == expected
    assert run_through_llvm(xdsl_opt(text, f"mem-plan{{arena=global}},{TO_LLVM}")) == expected
