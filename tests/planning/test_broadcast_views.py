"""Views with a stride of zero, in which several indices are one element."""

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
