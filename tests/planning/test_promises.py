"""What was true of separate allocations stays true of views, or is no longer promised."""

import re

import pytest

from tests import upstream
from tests.planning.harness import apply, plan
from tests.planning.shorthand import fault, program

OPAQUE = (
    "func.func private @opaque(%x: index) -> index attributes {no_inline} { return %x : index }"
)


def linked(name):
    return fault(name).replace("func.func private @opaque(index) -> index", OPAQUE)


def alignments(text, options=""):
    imported = apply(text, f"convert-memref-to-mem{options}").text
    return {name: int(n) for name, n in re.findall(r"%(\w+)_storage = .* align (\d+)", imported)}


def test_views_of_one_arena_are_not_distinct_objects():
    planned = plan(linked("distinct_objects"))
    assert "distinct_objects" not in planned
    assert upstream.run(planned, "-O2") == upstream.run(linked("distinct_objects"), "-O2")


@pytest.mark.parametrize(("caller", "is_kept"), [("", True), ("func.call @g(%a, %b)", False)])
def test_distinct_arguments_stay_so_only_if_no_arena_can_be_passed(caller, is_kept):
    call = caller and f"new a\nnew b\n{caller} : ($T, $T) -> ()"
    text = f"""
    func.func @g(%x: $T, %y: $T) {{
      %p, %q = memref.distinct_objects %x, %y : $T, $T
      memref.copy %p, %q : $T to $T
      return
    }}
    func.func @main() {{\n{call}\nreturn }}"""
    source = program(text).partition("func.func private @printI64")[0]
    assert ("distinct_objects" in plan(source)) == is_kept


def test_a_buffer_is_aligned_for_its_widest_vector_as_far_as_malloc_was():
    assert alignments(linked("vector_alignment")) == {"a": 16, "b": 4}
    narrow = linked("vector_alignment").replace("vector<4xi32>", "vector<2xi32>")
    wide = linked("vector_alignment").replace("<4xi32>", "<16xi32>")
    assert (alignments(narrow)["a"], alignments(wide)["a"]) == (8, 16)


@pytest.mark.parametrize(
    ("attributes", "body"),
    [
        ("{llvm.align = 16}", "memref.load %x[%c0] : $T"),
        ("", "vector.load %x[%c0] : $T, vector<4xi32>"),
        ("", "memref.assume_alignment %x, 16 : $T"),
    ],
)
def test_a_callee_gets_the_alignment_that_it_counts_on(attributes, body):
    text = program(f"""
    func.func private @g(%x: $T {attributes}) {{
      constants
      %v = {body}
      return
    }}
    func.func @main() {{
      new a
      fill a 1
      func.call @g(%a) : ($T) -> ()
      return
    }}""")
    assert alignments(text) == {"a": 16}


def test_a_function_that_takes_an_arena_no_longer_claims_to_touch_no_memory():
    text = program("""
    func.func private @g() attributes {llvm.readnone} {
      new a
      fill a 1
      show a
      return
    }
    func.func @main() {
      func.call @g() : () -> ()
      return
    }""")
    assert "readnone" not in plan(text)


def test_raw_accesses_lose_the_alias_information_that_reuse_makes_untrue():
    text = program("""
    func.func @main() -> i32 {
      new a
      fill a 1
      %address = memref.extract_aligned_pointer_as_index %a : $T -> index
      %number = arith.index_cast %address : index to i64
      %p = llvm.inttoptr %number : i64 to !llvm.ptr
      %v = "llvm.load"(%p) <{invariant, ordering = 0 : i64}> : (!llvm.ptr) -> i32
      memref.dealloc %a : $T
      return %v : i32
    }""")
    assert "invariant" not in plan(text)


def test_an_index_has_room_for_64_bits_unless_the_module_says_less():
    text = fault("index_width")
    shown = "func.func @main() { %r = call @f() : () -> i32\n vector.print %r : i32\n return }"
    assert upstream.run(plan(text.replace("@main", "@f") + shown, "target=cortex-m")) == "8\n"
    narrow = f"module attributes {{dlti.dl_spec = #dlti.dl_spec<index = 32 : i64>}} {{ {text} }}"
    assert "memref<32xi8>" in plan(narrow, "target=cortex-m")


def test_an_index_is_not_converted_in_place_while_its_width_is_open():
    text = """
    func.func @f(%x: memref<8xindex>, %y: memref<8xi64>) {
      %a = memref.alloc() : memref<8xindex>
      %b = memref.alloc() : memref<8xi64>
      memref.copy %x, %a : memref<8xindex> to memref<8xindex>
      affine.for %i = 0 to 8 {
        %v = affine.load %a[%i] : memref<8xindex>
        %w = arith.index_cast %v : index to i64
        affine.store %w, %b[%i] : memref<8xi64>
      }
      linalg.add ins(%b, %b : memref<8xi64>, memref<8xi64>) outs(%y : memref<8xi64>)
      return
    }"""
    stated = f"module attributes {{dlti.dl_spec = #dlti.dl_spec<index = 64 : i64>}} {{ {text} }}"
    folded = [apply(each, "convert-memref-to-mem,mem-fold-inplace").text for each in (text, stated)]
    assert ["overwrites" in each for each in folded] == [False, True]


def test_memory_that_is_reused_is_not_invariant():
    def block(name, access):
        return f"""%{name} = memref.alloc() : memref<4xi32>
        %{name}0 = memref.extract_aligned_pointer_as_index %{name} : memref<4xi32> -> index
        %{name}1 = arith.index_cast %{name}0 : index to i64
        %{name}2 = llvm.inttoptr %{name}1 : i64 to !llvm.ptr
        {access}
        memref.dealloc %{name} : memref<4xi32>"""

    first = """llvm.store %one, %a2 invariant_group : i32, !llvm.ptr
    %token = "llvm.intr.invariant.start"(%a2) <{size = 4 : i64}> : (!llvm.ptr) -> !llvm.ptr
    func.call @look(%a2) : (!llvm.ptr) -> ()"""
    second = """func.call @set(%b2) : (!llvm.ptr) -> ()
    %read = llvm.load %b2 invariant_group : !llvm.ptr -> i32
    vector.print %read : i32"""
    planned = plan(f"""func.func private @look(!llvm.ptr)
    func.func private @set(!llvm.ptr)
    func.func @main() {{
      %one = arith.constant 1 : i32
      {block("a", first)}
      {block("b", second)}
      return
    }}""")
    library = upstream.link("void look(int *p) {} void set(int *p) { *p = 2; }")
    assert (upstream.run(planned, library, "-O2"), "invariant" in planned) == ("2\n", False)
