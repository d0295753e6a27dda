"""The interpreter prints what mlir-runner does: for the input, for its plan and once lowered."""

from pathlib import Path
from random import Random

import pytest

from memdialect.syntax import print_module
from tests import upstream
from tests.interpreter.externals import externals
from tests.interpreter.harness import interpret, placed, transformed
from tests.properties.generator import build_program, draw_recipe
from tests.properties.generator.externals import SOURCE

PROGRAMS = Path(__file__).parents[1] / "planning" / "programs"
OPTIONS = [{}, {"entry": ("main",)}, {"entry": ("main",), "shrink": True}, {"typed_storage": True}]


@pytest.mark.parametrize("seed", range(16))
def test_generated_programs_pass_the_byte_check(seed):
    text = build_program(draw_recipe(Random(seed), statements=8)).text
    plan = placed(text, **OPTIONS[seed % len(OPTIONS)])
    assert interpret(plan, externals) == upstream.run(text, upstream.link(SOURCE), "-O0")


@pytest.mark.parametrize(
    "name",
    """alias_views call_recursion call_returns_argument escape_stored_memref layout_strided_offset
    loop_ping_pong size_dynamic size_odd_integers size_vector_complex""".split(),
)
def test_each_stage_prints_the_same(name):
    path = PROGRAMS / "traps" / f"{name}.mlir"
    text, expected = path.read_text(), path.with_suffix(".expected").read_text()
    assert interpret(transformed(text, "convert-memref-to-mem")) == expected
    plan = placed(text, entry=("main",))
    assert interpret(plan) == expected
    assert interpret(transformed(print_module(plan), "convert-mem-to-memref")) == expected


def printing(lines):
    """A program that prints each result, given as the text of its op and its type."""
    body = (f"%r{n} = {op}\nvector.print %r{n} : {type_}" for n, (op, type_) in enumerate(lines))
    constants = {
        "a": "-7 : i8", "b": "3 : i8", "x": "-2.5 : f32", "y": "0.75 : f32", "z": "0.0 : f32",
        "nan": "0x7FC00000 : f32", "big": "1.0e38 : f32", "i": "5 : index",
        "tenth": "0.1 : f64", "ten": "10.0 : f64", "minus": "-1.0 : f64",
        "v": "dense<[1, -2, 3, 4]> : vector<4xi8>", "w": "dense<2> : vector<4xi8>",
        "late": "dense<[1.0, 0x7FC00000]> : vector<2xf32>",
        "early": "dense<[0x7FC00000, 1.0]> : vector<2xf32>",
        "mask": "dense<[true, false, false, true]> : vector<4xi1>",
    }  # fmt: skip
    defined = (f"%{name} = arith.constant {value}" for name, value in constants.items())
    return "\n".join(["func.func @main() {", *defined, *body, "return\n}"])


def test_arithmetic_is_that_of_mlir():
    integer = "addi subi muli divsi divui remsi remui minsi minui maxsi maxui andi ori xori"
    integer += " shli shrsi shrui ceildivsi ceildivui floordivsi"
    predicates = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
    text = printing(
        [
            *((f"arith.{name} %a, %b : i8", "i8") for name in integer.split()),
            *((f"arith.cmpi {name}, %a, %b : i8", "i1") for name in "ne slt ult sge uge".split()),
            *(
                (f"arith.cmpf {name}, %x, %{other} : f32", "i1")
                for name in predicates.split()
                for other in ("x", "y", "nan")
            ),
            *(
                (f"arith.{name} %x, %{other} : f32", "f32")
                for name in "addf subf mulf divf remf maxnumf minnumf".split()
                for other in ("y", "big")
            ),
            *(
                (f"math.{name} %x : f32", "f32")
                for name in "absf exp tanh floor ceil round roundeven trunc erf atan".split()
            ),
            ("arith.mulf %big, %big : f32", "f32"),
            ("math.fma %tenth, %ten, %minus : f64", "f64"),
            ("arith.divf %x, %z : f32", "f32"),
            ("math.rsqrt %y : f32", "f32"),
            ("math.ctlz %b : i8", "i8"),
            ("arith.extui %a : i8 to i32", "i32"),
            ("arith.extsi %a : i8 to i32", "i32"),
            ("arith.uitofp %a : i8 to f32", "f32"),
            ("arith.fptosi %x : f32 to i32", "i32"),
            ("arith.bitcast %x : f32 to i32", "i32"),
            ("arith.cmpi slt, %v, %w : vector<4xi8>", "vector<4xi1>"),
            ("arith.select %mask, %v, %w : vector<4xi1>, vector<4xi8>", "vector<4xi8>"),
            ("arith.muli %v, %v : vector<4xi8>", "vector<4xi8>"),
            ("vector.extract %v[1] : i8 from vector<4xi8>", "i8"),
            ("vector.reduction <mul>, %v : vector<4xi8> into i8", "i8"),
            *(
                (f"vector.reduction <{kind}>, %{lanes} : vector<2xf32> into f32", "f32")
                for kind in "minimumf maximumf minnumf maxnumf".split()
                for lanes in ("late", "early")
            ),
            ("affine.max affine_map<(i)[s] -> (i ceildiv 2, s mod 3)>(%i)[%i]", "index"),
        ]
    )
    expected = upstream.run(upstream.mlir_opt(text, "--arith-expand"))
    assert interpret(transformed(text)) == expected


def test_bit_patterns_among_dense_floats_are_those_of_mlir():
    text = printing(
        (f"arith.constant dense<{elements}> : {type_}", type_)
        for elements, type_ in [
            ("0xFF800000", "vector<2xf32>"),
            ("[[0.1, 0x7FC00000], [0x3F800000, -2.0e3]]", "vector<2x2xf32>"),
            ("[0x7FF0000000000000, 1.5]", "vector<2xf64>"),
            ("[0x10, 1]", "vector<2xi32>"),
        ]
    )
    expected = upstream.run(upstream.mlir_opt(text, "--convert-vector-to-scf"))
    assert interpret(transformed(text)) == expected


CONTROL = """
memref.global "private" @count : memref<2xi32> = dense<"0x0100000002000000">
memref.global "private" constant @blob : memref<2xi32> = dense_resource<two>
func.func @bump() -> i32 {
  %c1 = arith.constant 1 : index
  %g = memref.get_global @count : memref<2xi32>
  %old = memref.load %g[%c1] : memref<2xi32>
  %new = arith.addi %old, %old : i32
  memref.store %new, %g[%c1] : memref<2xi32>
  cf.switch %new : i32, [default: ^end(%old : i32), 8: ^end(%new : i32)]
^end(%r: i32):
  return %r : i32
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i32
  %sum = affine.for %i = 0 to %c3 iter_args(%s = %zero) -> i32 {
    %t = affine.if affine_set<(i) : (i - 1 >= 0)>(%i) -> i32 {
      %n = func.call @bump() : () -> i32
      affine.yield %n : i32
    } else {
      affine.yield %s : i32
    }
    %next = arith.addi %s, %t : i32
    affine.yield %next : i32
  }
  vector.print %sum : i32
  %total = scf.parallel (%i) = (%c0) to (%c3) step (%c1) init (%c3) -> index {
    scf.reduce(%i : index) {
    ^bb0(%p: index, %q: index):
      %r = arith.addi %p, %q : index
      scf.reduce.return %r : index
    }
  }
  vector.print %total : index
  %blob = memref.get_global @blob : memref<2xi32>
  %small = memref.alloc() : memref<2xi32>
  memref.copy %blob, %small : memref<2xi32> to memref<2xi32>
  %grown = memref.realloc %small(%c3) : memref<2xi32> to memref<?xi32>
  memref.store %sum, %grown[%c0] : memref<?xi32>
  %pair = vector.load %grown[%c0] : memref<?xi32>, vector<2xi32>
  vector.print %pair : vector<2xi32>
  %tail = vector.transfer_read %blob[%c1], %sum : memref<2xi32>, vector<2xi32>
  vector.print %tail : vector<2xi32>
  return
}
{-# dialect_resources: { builtin: { two: "0x040000000500000006000000" } } #-}
"""


def test_control_flow_and_globals_are_those_of_mlir():
    assert interpret(transformed(CONTROL)) == upstream.run(CONTROL)


SHAPES_AND_ADDRESSES = """
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %a = memref.alloc(%c3) : memref<?x2xf32>
  %unranked = memref.cast %a : memref<?x2xf32> to memref<*xf32>
  %rank = memref.rank %unranked : memref<*xf32>
  vector.print %rank : index
  %flipped = memref.transpose %a (i, j) -> (j, i)
    : memref<?x2xf32> to memref<2x?xf32, strided<[1, 2]>>
  %columns = memref.dim %flipped, %c1 : memref<2x?xf32, strided<[1, 2]>>
  vector.print %columns : index

  %v = arith.constant dense<[[1.5, -2.0], [0.25, 8.0], [3.0, 4.0]]> : vector<3x2xf32>
  %flat = vector.shape_cast %v : vector<3x2xf32> to vector<6xf32>
  %fused = vector.fma %flat, %flat, %flat : vector<6xf32>
  %mixed = vector.shuffle %flat, %fused [7, 0, 9, 5, 11, 2] : vector<6xf32>, vector<6xf32>
  vector.print %mixed : vector<6xf32>
  %row = memref.collapse_shape %a [[0, 1]] : memref<?x2xf32> into memref<?xf32>
  vector.store %mixed, %row[%c0] : memref<?xf32>, vector<6xf32>
  %x = memref.load %flipped[%c0, %c1] : memref<2x?xf32, strided<[1, 2]>>
  vector.print %x : f32

  %start = memref.extract_aligned_pointer_as_index %a : memref<?x2xf32> -> index
  %c12 = arith.constant 12 : index
  %fourth = arith.addi %start, %c12 : index
  %bits = arith.index_cast %fourth : index to i64
  %pointer = llvm.inttoptr %bits : i64 to !llvm.ptr
  %y = llvm.load %pointer : !llvm.ptr -> f32
  %z = math.fma %x, %y, %y : f32
  llvm.store %z, %pointer : f32, !llvm.ptr
  %stored = memref.load %a[%c1, %c1] : memref<?x2xf32>
  vector.print %stored : f32
  memref.dealloc %a : memref<?x2xf32>
  return
}
"""


@pytest.mark.parametrize("pipeline", ["", "mem-plan{lower=false}", "mem-plan"])
def test_shapes_and_addresses_are_those_of_mlir(pipeline):
    expected = upstream.run(SHAPES_AND_ADDRESSES)
    assert interpret(transformed(SHAPES_AND_ADDRESSES, pipeline)) == expected
