"""Allocations that are carried round a loop, run by upstream MLIR."""

import pytest

from tests.planning.harness import arenas
from tests.planning.shorthand import check

STEP = """
func.func private @step(%from: $T) -> $T {
  new r
  mix from r
  return %r : $T
}
"""
CARRIED = {
    "for": (128, """
      %last = scf.for %i = %c2 to %c9 step %c2 iter_args(%cur = %a) -> $T {
        new next
        mix cur next
        memref.dealloc %cur : $T
        scf.yield %next : $T
      }"""),
    "call in a loop": (192, """
      %last = scf.for %i = %c0 to %c5 step %c1 iter_args(%cur = %a) -> $T {
        %next = func.call @step(%cur) : ($T) -> $T
        scf.yield %next : $T
      }"""),
    "three iterations": (320, """
      %last, %x, %y = scf.for %i = %c0 to %c9 step %c1
          iter_args(%p = %a, %q = %a, %r = %a) -> ($T, $T, $T) {
        new next
        mix p next
        show p
        scf.yield %q, %r, %next : $T, $T, $T
      }"""),
    "any number of iterations": (128, """
      %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%cur = %a) -> $T {
        new next
        mix cur next
        show next
        %rest = arith.remui %i, %c4 : index
        %take = arith.cmpi eq, %rest, %c1 : index
        %kept = arith.select %take, %next, %cur : $T
        scf.yield %kept : $T
      }"""),
    "while": (192, """
      %n, %last = scf.while (%i = %c0, %cur = %a) : (index, $T) -> (index, $T) {
        %more = arith.cmpi ult, %i, %c5 : index
        scf.condition(%more) %i, %cur : index, $T
      } do {
      ^body(%i: index, %cur: $T):
        new next
        mix cur next
        %j = arith.addi %i, %c1 : index
        scf.yield %j, %next : index, $T
      }"""),
    "branches": (192, """
      cf.br ^loop(%c0, %a : index, $T)
    ^loop(%i: index, %cur: $T):
      new next
      mix cur next
      %j = arith.addi %i, %c1 : index
      %more = arith.cmpi ult, %j, %c5 : index
      cf.cond_br %more, ^loop(%j, %next : index, $T), ^done(%next : $T)
    ^done(%last: $T):"""),
}  # fmt: skip


@pytest.mark.parametrize("name", CARRIED)
def test_a_carried_allocation_gets_a_fixed_number_of_slots(name):
    most, loop = CARRIED[name]
    main = f"func.func @main() {{\nconstants\nnew a\nfill a 1\n{loop}\nshow last\nreturn\n}}"
    planned, result = check((STEP if "@step" in loop else "") + main, "entry=main arena=global")
    assert result.mallocs == 0
    assert arenas(planned)[0] <= most


@pytest.mark.parametrize(("trips", "most"), [("%c5", 256), ("%c0", 640)])
def test_the_result_of_a_loop_is_its_initial_value_only_if_it_may_not_run(trips, most):
    calls = "".join(f"%r{n + 1} = func.call @solve(%r{n}) : ($T) -> $T\n" for n in range(4))
    planned, _ = check(f"""
    func.func private @solve(%first: $T) -> $T {{
      constants
      %last = scf.for %i = %c0 to {trips} step %c1 iter_args(%cur = %first) -> $T {{
        new next
        mix cur next
        scf.yield %next : $T
      }}
      return %last : $T
    }}
    func.func @main() {{
      new r0
      fill r0 1
      {calls}
      new other
      fill other 50
      show other
      show r4
      return
    }}""")
    assert arenas(planned)[0] <= most


def test_a_shifted_view_that_a_callee_returns_is_not_overwritten_by_the_next_call():
    check("""func.func private @step(%from: $T) -> $T {
      %c8 = arith.constant 8 : index
      %bytes = memref.alloc() : memref<72xi8>
      %r = memref.view %bytes[%c8][] : memref<72xi8> to $T
      mix from r
      return %r : $T
    }
    func.func @main() {
      constants
      new a
      fill a 1
      cf.br ^again(%c0, %a : index, $T)
    ^again(%i: index, %cur: $T):
      %next = func.call @step(%cur) : ($T) -> $T
      %j = arith.addi %i, %c1 : index
      %go = arith.cmpi ult, %j, %c3 : index
      cf.cond_br %go, ^again(%j, %next : index, $T), ^end
    ^end:
      show next
      return
    }""")


def test_an_initial_buffer_that_comes_back_is_no_slot():
    check("""func.func @main() {
      constants
      new s
      fill s 1
      new o
      fill o 20
      %r:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %s, %y = %s) -> ($T, $T) {
        %later = arith.cmpi ne, %i, %c0 : index
        %n = scf.if %later -> $T {
          new a
          fill a 10
          show x
          scf.yield %a : $T
        } else {
          scf.yield %y : $T
        }
        scf.yield %n, %o : $T, $T
      }
      %last = memref.cast %r#0 : $T to $T
      show last
      return
    }""")
