"""Code that cannot be seen may keep a pointer, unless something says that it only borrows."""

import re

import pytest

from memdialect.diagnostics import PlanError
from tests import upstream
from tests.planning.harness import apply, arenas, plan, run
from tests.planning.shorthand import T, fault, program

DECLARATIONS = f"func.func private @keep({T})\nfunc.func private @kept() -> {T}\n"
DEFINITIONS = f"""
memref.global "private" @slot : memref<2x{T}> = uninitialized
memref.global "private" @count : memref<index> = dense<0>
func.func private @keep(%table: {T}) {{
  %slot = memref.get_global @slot : memref<2x{T}>
  %count = memref.get_global @count : memref<index>
  %n = memref.load %count[] : memref<index>
  memref.store %table, %slot[%n] : memref<2x{T}>
  %one = arith.constant 1 : index
  memref.store %one, %count[] : memref<index>
  return
}}
func.func private @kept() -> {T} {{
  %slot = memref.get_global @slot : memref<2x{T}>
  %first = arith.constant 0 : index
  %table = memref.load %slot[%first] : memref<2x{T}>
  return %table : {T}
}}
"""
KEEP = "func.call @keep(%table) : ($T) -> ()"
LATER = "new other\nfill other 9\nshow other\n%again = func.call @kept() : () -> $T\nshow again"
MAKE = f"""
func.func VISIBILITY @make(%seed: i32) {{
  new table
  linalg.fill ins(%seed : i32) outs(%table : $T)
  {KEEP}
  return
}}"""


def main(*lines):
    seeds = "%k1 = arith.constant 1 : i32\n%k2 = arith.constant 2 : i32"
    return "\n".join(["func.func @main() {", "constants", seeds, *lines, "return", "}"])


def make(seed):
    return f"func.call @make(%k{seed}) : (i32) -> ()"


def linked(text):
    """With the bodies that the planner has not seen."""
    text = re.sub(r"func.func private @kept\(\) -> .*", "", text)
    return re.sub(r"func.func private @keep\(.*", DEFINITIONS, text)


KEEPING = {
    "freed": main("new table", "fill table 7", KEEP, LATER, "memref.dealloc %table : $T"),
    "never freed": main("new table", "fill table 7", KEEP, LATER),
    "in a branch": main(
        "%yes = arith.constant true", "scf.if %yes {", "new table", "fill table 7", KEEP, "}", LATER
    ),
    "in a callee": MAKE.replace("VISIBILITY", "private") + main(make(1), LATER),
    "in a public callee": MAKE.replace("VISIBILITY", "") + main(make(1), LATER),
    "in two calls": MAKE.replace("VISIBILITY", "private") + main(make(1), make(2), LATER),
    "freed in a later block": main(
        *("new table", "fill table 7", KEEP, "cf.br ^next", "^next:", LATER),
        *("memref.dealloc %table : $T", "new last", "fill last 3", "show last"),
    ),
}


@pytest.mark.parametrize("options", ["", "arena=global"])
@pytest.mark.parametrize("name", KEEPING)
def test_what_an_external_function_keeps_stays_intact(name, options):
    source = DECLARATIONS + program(KEEPING[name])
    result = run(linked(plan(source, options)))
    assert result.output == run(linked(source)).output
    assert not (options and result.mallocs)


def test_a_dealloc_in_a_later_block_gives_the_bytes_back():
    assert arenas(plan(DECLARATIONS + program(KEEPING["freed in a later block"]))) == [128]


def test_with_an_arena_from_the_caller_it_becomes_a_global():
    planned = plan(DECLARATIONS + program(KEEPING["in a callee"]), "arena=argument entry=main")
    assert arenas(planned) == [64]
    assert "@main(%arena: memref<64xi8>" in planned


def test_with_no_heap_it_cannot_be_allocated_again():
    loop = main("scf.for %i = %c0 to %c2 step %c1 {", "new table", KEEP, "}")
    with pytest.raises(PlanError, match="no known end, though it may be allocated again"):
        plan(DECLARATIONS + program(loop), "arena=global")


def two_calls(declaration, name="use"):
    uses = [f"new {each}\nfunc.call @{name}(%{each}) : ($T) -> ()" for each in "ab"]
    return program(f"func.func private @{name}{declaration}\n" + main(*uses))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (two_calls("($T) attributes {mem.borrows}"), ""),
        (two_calls("($T {mem.borrows})"), ""),
        (two_calls("($T {llvm.nocapture})"), ""),
        (two_calls("($T)"), "{assume-borrowed=true}"),
        (two_calls("($T)", "printMemref1dI32"), ""),
    ],
)
def test_the_ways_to_declare_borrowing(text, options):
    planned = apply(text, f"mem-plan{options}")
    assert (arenas(planned.text), planned.remarks) == ([64], [])


def test_an_argument_that_is_declared_kept_is_kept_under_the_option():
    planned = plan(two_calls("($T {mem.keeps})"), "assume-borrowed=true arena=global")
    assert arenas(planned) == [128]


def test_later_passes_remember_the_option():
    imported = apply(two_calls("($T)"), "convert-memref-to-mem{assume-borrowed=true}").text
    assert arenas(apply(imported, "mem-assign-addresses,convert-mem-to-memref").text) == [64]


def test_one_remark_gives_the_cost_and_the_cure():
    (remark,) = apply(two_calls("($T)"), "mem-plan").remarks
    assert all(part in remark for part in ("@use", "128 bytes", "mem.borrows", "assume-borrowed"))


def test_a_raw_address_is_borrowed_like_its_buffer():
    assert arenas(plan(fault("address_of"))) == [96]
    assert arenas(plan(fault("address_of"), "assume-borrowed=true")) == [64]


def test_a_stored_address_escapes_even_under_the_option():
    stored = "memref.store %p, %box[] : memref<index>\n%v = func.call @deref"
    text = fault("address_of").replace("%v = func.call @deref", stored)
    text = text.replace("%E: memref<8xf32>", "%E: memref<8xf32>, %box: memref<index>")
    assert arenas(plan(text, "assume-borrowed=true")) == [96]


def in_region(text):
    text = text.replace("  cf.br ^forever\n^", "scf.execute_region {\n  cf.br ^forever\n^")
    end = "cf.br ^forever\n}\nmemref.dealloc %state : memref<4xi32>\nreturn\n}"
    return text.replace("cf.br ^forever\n}", end)


@pytest.mark.parametrize("options", ["", "arena=global"])
@pytest.mark.parametrize("shape", [str, in_region])
def test_an_escaped_buffer_survives_a_loop_that_never_ends(shape, options):
    assert upstream.run(plan(shape(fault("endless_loop")), options)).split() == ["9", "7"]


def test_an_overwrite_on_the_way_out_does_not_hide_a_read_on_a_path_that_never_returns():
    source = program("""
    func.func private @exit(i32)
    func.func @main() {
      %no = arith.constant false
      %k = arith.constant 0 : i32
      new a
      fill a 1
      cf.cond_br %no, ^out, ^read
    ^out:
      linalg.fill ins(%k : i32) outs(%a : $T)
      show a
      return
    ^read:
      show a
      cf.br ^spin
    ^spin:
      func.call @exit(%k) : (i32) -> ()
      cf.br ^spin
    }""")
    assert upstream.run(plan(source)) == upstream.run(source)


def test_freeing_one_result_does_not_end_another_that_is_kept():
    text = """func.func private @two(%c: i1) -> ($T, $T) {
      new a
      new b
      %p = arith.select %c, %a, %b : $T
      %q = arith.select %c, %b, %a : $T
      return %p, %q : $T, $T
    }
    func.func private @make(%seed: i32) {
      %yes = arith.constant true
      %freed, %table = func.call @two(%yes) : (i1) -> ($T, $T)
      linalg.fill ins(%seed : i32) outs(%table : $T)
      func.call @keep(%table) : ($T) -> ()
      memref.dealloc %freed : $T
      return
    }"""
    wide = "%w = memref.alloc() : memref<32xi32>\n%dw = memref.cast %w : memref<32xi32> to $D"
    source = DECLARATIONS + program(text + main(make(1), wide, "fill dw 9", "show dw", LATER))
    for options in ("", "entry=main arena=global"):
        assert run(linked(plan(source, options))).output == run(linked(source)).output


@pytest.mark.parametrize(
    "freeing",
    [
        """%box = memref.alloca() : memref<$T>
        memref.store %a, %box[] : memref<$T>
        %loaded = memref.load %box[] : memref<$T>
        memref.dealloc %loaded : $T""",
        """%address = memref.extract_aligned_pointer_as_index %a : $T -> index
        %number = arith.index_cast %address : index to i64
        %pointer = llvm.inttoptr %number : i64 to !llvm.ptr
        llvm.call @free(%pointer) : (!llvm.ptr) -> ()""",
        """%drop = func.constant @drop : ($T) -> ()
        func.call @later(%a, %drop) : ($T, ($T) -> ()) -> ()""",
    ],
    ids=["loaded", "raw", "callback"],
)
def test_static_bytes_are_never_passed_to_free(freeing):
    declared = """llvm.func @free(!llvm.ptr)
    func.func private @later($T, ($T) -> ())
    func.func private @drop(%given: $T) {
      memref.dealloc %given : $T
      return
    }"""
    source = program(declared + main("new a", "fill a 1", "show a", freeing))
    with pytest.raises(PlanError, match="may be what is freed elsewhere"):
        plan(source, "arena=global")


@pytest.mark.parametrize("visibility", ["private", ""])
def test_an_argument_that_is_freed_if_it_equals_another_is_freed(visibility):
    drop = f"""func.func {visibility} @drop(%x: $T, %z: $T, %owned: i1) {{
      %first = memref.extract_aligned_pointer_as_index %x : $T -> index
      %second = memref.extract_aligned_pointer_as_index %z : $T -> index
      %same = arith.cmpi eq, %first, %second : index
      %go = arith.andi %same, %owned : i1
      scf.if %go {{
        memref.dealloc %x : $T
      }}
      return
    }}"""
    call = "%yes = arith.constant true\nfunc.call @drop(%table, %table, %yes) : ($T, $T, i1) -> ()"
    source = DECLARATIONS + program(drop + main("new table", "fill table 7", KEEP, call))
    assert run(linked(plan(source))).leaked == 0


def test_a_result_that_is_kept_is_the_buffer_of_its_caller():
    maker = f"func.func @make() -> $T {{\nnew table\nfill table 1\n{KEEP}\nreturn %table : $T\n}}"
    caller = main("%r = func.call @make() : () -> $T", "fill r 7", LATER, "memref.dealloc %r : $T")
    source = DECLARATIONS + program(maker + caller)
    assert run(linked(plan(source, "out-params=true"))).output == run(linked(source)).output
    either = "%yes = arith.constant true\nnew b\n%r = arith.select %yes, %table, %b : $T\nreturn %r"
    with pytest.raises(PlanError, match="a pointer to it may be kept"):
        plan(
            source.replace("return %table", program(either).partition("\nfunc.func")[0]),
            "out-params=true",
        )
