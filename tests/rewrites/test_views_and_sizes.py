"""In-place updates and splitting with transposed views, extent queries and run-time sizes."""

import pytest

from tests.planning.harness import apply
from tests.planning.shorthand import check, program

M = "memref<4x4xi32>"
FLIPPED = "memref<4x4xi32, strided<[1, 4]>>"
SQUARE = "memref<?x?xi32>"


def main(body):
    return f"""
    func.func @kernel(%n: index) {{
      constants
      %one = arith.constant 1 : i32
      {body}
      return
    }}
    func.func @main() {{
      %n = arith.constant 4 : index
      func.call @kernel(%n) : (index) -> ()
      return
    }}"""


def matrix(name, type_):
    """Allocates `%a`, with the flat view `%da`."""
    sizes = "%n, %n" if type_ == SQUARE else ""
    flat = "$D" if type_ == SQUARE else "$T"
    cast = "" if type_ == SQUARE else f"%d{name} = memref.cast %flat{name} : $T to $D"
    view = f"%d{name}" if type_ == SQUARE else f"%flat{name}"
    return f"""%{name} = memref.alloc({sizes}) : {type_}
      {view} = memref.collapse_shape %{name} [[0, 1]] : {type_} into {flat}
      {cast}
    """


def is_folded_in_place(text):
    imported = apply(program(text), "convert-memref-to-mem,mem-fold-inplace").text
    return " overwrites " in imported


@pytest.mark.parametrize(
    ("flipped", "in_place"), [("", True), ("a", False), ("b", False), ("ab", True)]
)
def test_a_transposed_view_is_in_place_only_with_another(flipped, in_place):
    views = "".join(
        f"%t{each} = memref.transpose %{each} (i, j) -> (j, i) : {M} to {FLIPPED}\n"
        for each in flipped
    )
    source, target = (
        f"%t{each} : {FLIPPED}" if each in flipped else f"%{each} : {M}" for each in "ab"
    )
    text = main(f"""{matrix("a", M)} {matrix("b", M)} {views}
      fill da 3
      linalg.generic {{
        indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]}} ins({source}) outs({target}) {{
      ^bb0(%x: i32, %_: i32):
        %y = arith.muli %x, %x : i32
        linalg.yield %y : i32
      }}
      show db""")
    check(text, "")
    assert is_folded_in_place(text) == in_place


@pytest.mark.parametrize("type_", [M, SQUARE])
@pytest.mark.parametrize(
    ("read", "written", "in_place"),
    [("%k, %j", "%back, %j", True), ("%j, %k", "%back, %j", False), ("%k, %j", "%j, %back", False)],
)
def test_a_column_is_read_whole_and_then_written(type_, read, written, in_place):
    end = "%n" if type_ == SQUARE else "%c4"
    text = main(f"""{matrix("a", type_)} {matrix("b", type_)}
      fill da 3
      scf.for %j = %c0 to {end} step %c1 {{
        %sum = scf.for %k = %c0 to {end} step %c1 iter_args(%s = %one) -> i32 {{
          %x = memref.load %a[{read}] : {type_}
          %t = arith.addi %s, %x : i32
          scf.yield %t : i32
        }}
        scf.for %back = %c0 to {end} step %c1 {{
          memref.store %sum, %b[{written}] : {type_}
        }}
      }}
      show db""")
    check(text, "")
    assert is_folded_in_place(text) == in_place


@pytest.mark.parametrize("type_", [M, SQUARE])
def test_a_split_buffer_still_answers_for_its_extents(type_):
    text = main(f"""{matrix("a", type_)}
      %rows = memref.dim %a, %c0 : {type_}
      linalg.fill ins(%one : i32) outs(%a : {type_})
      show da
      %length = memref.dim %da, %c0 : $D
      %total = arith.addi %rows, %length : index
      %db = memref.alloc(%total) : $D
      fill db 5
      show db
      %seed = arith.index_cast %total : index to i32
      linalg.fill ins(%seed : i32) outs(%a : {type_})
      show da""")
    check(text, "")
    split = apply(program(text), "convert-memref-to-mem,mem-split-lifetimes").text
    assert split.count("mem.buffer") == 3


def test_a_source_whose_size_is_computed_after_its_result_is_allocated():
    text = main("""%m = arith.muli %n, %c3 : index
      %db = memref.alloc(%m) : $D
      %rows = arith.muli %n, %c1 : index
      %a = memref.alloc(%rows, %c3) : memref<?x?xi32>
      %da = memref.collapse_shape %a [[0, 1]] : memref<?x?xi32> into $D
      fill da 3
      linalg.mul ins(%da, %da : $D, $D) outs(%db : $D)
      show db""")
    check(text, "")
    assert is_folded_in_place(text)


@pytest.mark.parametrize("axis", ["arith.constant 0", "arith.subi %n, %c4"])
@pytest.mark.parametrize(
    "view",
    ["memref.cast %db", "memref.reinterpret_cast %db to offset: [0], sizes: [%c3], strides: [1]"],
)
def test_extents_of_a_copy_and_of_a_buffer_that_is_never_read(axis, view):
    check(
        main(f"""%axis = {axis} : index
      %da = memref.alloc(%n) : $D
      fill da 1
      %db = memref.alloc(%n) : $D
      memref.copy %da, %db : $D to $D
      %view = {view} : $D to $D
      %k = memref.dim %view, %axis : $D
      show db
      %dc = memref.alloc(%c5) : $D
      linalg.fill ins(%one : i32) outs(%dc : $D)
      %l = memref.dim %dc, %axis : $D
      %length = arith.muli %k, %l : index
      %dd = memref.alloc(%length) : $D
      fill dd 2
      show dd"""),
        "",
    )
