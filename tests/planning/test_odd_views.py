"""Views whose elements coincide, leave bytes out, or have another shape than their root."""

import pytest

from tests.planning.shorthand import check


@pytest.mark.parametrize(("step", "stride"), [("0", "0"), ("%step", "?")])
def test_a_temporary_is_not_computed_in_a_target_whose_elements_coincide(step, stride):
    part = f"memref<16xi32, strided<[{stride}], offset: 1>>"
    text = f"""func.func @f(%step: index) {{
      %one = arith.constant 1 : i32
      new a
      fill a 10
      new t
      linalg.fill ins(%one : i32) outs(%t : $T)
      linalg.add ins(%t, %t : $T, $T) outs(%t : $T)
      %part = memref.subview %a[1] [16] [{step}] : $T to {part}
      memref.copy %t, %part : $T to {part}
      show a
      return
    }}
    func.func @main() {{
      constants
      func.call @f(%c0) : (index) -> ()
      return
    }}"""
    check(text, "")


def test_a_loop_that_fills_one_row_of_a_broadcast_does_not_fill_its_copy():
    rows = "memref<2x8xi32, strided<[0, 1]>>"
    check(f"""func.func @main() {{
      constants
      %seven = arith.constant 7 : i32
      %row = memref.alloc() : memref<8xi32>
      new b
      fill b 1
      %rows = memref.reinterpret_cast %row to offset: [0], sizes: [2, 8], strides: [0, 1]
        : memref<8xi32> to {rows}
      scf.for %i = %c0 to %c8 step %c1 {{
        memref.store %seven, %rows[%c0, %i] : {rows}
      }}
      %square = memref.expand_shape %b [[0, 1]] output_shape [2, 8] : $T into memref<2x8xi32>
      memref.copy %rows, %square : {rows} to memref<2x8xi32>
      show b
      return
    }}""")


@pytest.mark.parametrize(("element", "value"), [("i24", "7"), ("vector<3xi8>", "dense<7>")])
def test_stores_of_padded_elements_leave_the_padding(element, value):
    check(f"""func.func @main() {{
      constants
      %bytes = memref.alloc() : memref<64xi8>
      %words = memref.view %bytes[%c0][] : memref<64xi8> to $T
      %all = arith.constant -1 : i32
      linalg.fill ins(%all : i32) outs(%words : $T)
      show words
      %padded = memref.view %bytes[%c0][] : memref<64xi8> to memref<16x{element}>
      %value = arith.constant {value} : {element}
      affine.for %i = 0 to 16 {{
        affine.store %value, %padded[%i] : memref<16x{element}>
      }}
      new other
      fill other 3
      show other
      show words
      return
    }}""")


def test_a_copy_between_collapsed_views_keeps_each_shape():
    grid = "memref<?x?xi32>"
    text = f"""func.func @f(%m: index, %n: index) {{
      constants
      %a = memref.alloc(%m, %n) : {grid}
      %b = memref.alloc(%n, %m) : {grid}
      %da = memref.collapse_shape %a [[0, 1]] : {grid} into $D
      %db = memref.collapse_shape %b [[0, 1]] : {grid} into $D
      fill da 0
      memref.copy %da, %db : $D to $D
      %v = memref.load %b[%c1, %c0] : {grid}
      %wide = arith.extsi %v : i32 to i64
      func.call @printI64(%wide) : (i64) -> ()
      return
    }}
    func.func @main() {{
      constants
      func.call @f(%c2, %c3) : (index, index) -> ()
      return
    }}"""
    check(text, "")
    check(text)
