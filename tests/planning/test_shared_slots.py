"""Allocations that flow into the same phis take as many slots as are in use at once."""

import pytest
from xdsl.context import Context
from xdsl.dialects import builtin, func
from xdsl.parser import Parser

from memdialect import plan_module
from tests.planning.harness import arenas
from tests.planning.shorthand import check, program
from tests.upstream import mlir_opt

BYTES = 64
LINKS = 12

BRANCH = """
  %flag{n} = arith.cmpi ne, %k, %c{digit} : index
  %{new} = scf.if %flag{n} -> {type} {{
    %{name} = memref.alloc({size}) : {type}
    mix {old} {name}
    scf.yield %{name} : {type}
  }} else {{
    scf.yield %{old} : {type}
  }}"""
LOOP = """
  %{new} = scf.for %i = %c{digit} to %k step %c1 iter_args(%{name}c = %{old}) -> {type} {{
    %{name} = memref.alloc({size}) : {type}
    mix {name}c {name}
    scf.yield %{name} : {type}
  }}"""


def for_each_choice(body):
    return f"""
    func.func private @model(%k: index, %length: index) {{
      constants
      {body}
      return
    }}
    func.func @main() {{
      constants
      scf.for %k = %c0 to %c5 step %c1 {{
        %length = arith.addi %k, %c3 : index
        func.call @model(%k, %length) : (index, index) -> ()
      }}
      return
    }}"""


def row(links, *, is_dynamic=False, after=""):
    type_, size, stem = ("$D", "%length", "d") if is_dynamic else ("$T", "", "w")
    body = [f"%{stem}0 = memref.alloc({size}) : {type_}", f"fill {stem}0 1"]
    for n in range(LINKS):
        names = {"old": f"{stem}{n}", "new": f"{stem}{n + 1}", "name": f"{stem}x"}
        body.append(links[n % len(links)].format(n=n, digit=n % 4, type=type_, size=size, **names))
    return for_each_choice("\n".join([*body, f"show {stem}{LINKS}", after]))


@pytest.mark.parametrize("links", [[BRANCH], [LOOP], [BRANCH, LOOP]], ids=["ifs", "loops", "both"])
def test_a_row_that_may_replace_a_buffer_at_each_link_takes_two_slots(links):
    planned, _ = check(row(links), "entry=main arena=global")
    assert arenas(planned) == [2 * BYTES]


def test_allocations_take_slots_where_a_host_has_not_loaded_memref():
    generic = mlir_opt(program(switch([filled(n) for n in range(3)])), "--mlir-print-op-generic")
    context = Context(allow_unregistered=True)
    context.load_dialect(builtin.Builtin)
    context.load_dialect(func.Func)
    plan = plan_module(Parser(context, generic).parse_module(), entry="main")
    assert (plan.unplanned, plan.pool("default").after) == ((), BYTES)


def test_a_value_from_halfway_that_is_read_at_the_end_takes_a_third():
    planned, _ = check(row([BRANCH], after="show w5"), "entry=main arena=global")
    assert arenas(planned) == [3 * BYTES]


def test_slots_may_have_a_dynamic_size():
    planned, _ = check(row([BRANCH, LOOP], is_dynamic=True))
    assert planned.count("memref.view") == 2


def test_a_row_of_elementwise_branches_works_in_place():
    doubles = BRANCH.replace(
        "mix {old} {name}", "linalg.add ins(%{old}, %{old} : $T, $T) outs(%{name} : $T)"
    )
    planned, _ = check(row([doubles]), "entry=main arena=global")
    assert arenas(planned) == [BYTES]


def test_a_chain_of_selects_takes_a_few_slots_however_long():
    def chain(length):
        links = (
            f"new x{n}\nmix w{n} x{n}\n%flag{n} = arith.cmpi ne, %k, %c{n % 4} : index\n"
            f"%w{n + 1} = arith.select %flag{n}, %x{n}, %w{n} : $T"
            for n in range(length)
        )
        return for_each_choice("\n".join(["new w0", "fill w0 1", *links, f"show w{length}"]))

    planned, _ = check(chain(30), "entry=main arena=global")
    assert arenas(planned)[0] <= 7 * BYTES


@pytest.mark.parametrize("results", [1, 2])
def test_a_row_may_replace_its_buffer_by_results_of_calls(results):
    types, names = ", ".join(["$T"] * results), ["x", "y"][:results]
    body = "\n".join(f"new {name}\nmix from {name}" for name in names)
    callee = f"""
    func.func private @next(%from: $T) -> ({types}) {{
      {body}
      return {", ".join(f"%{name}" for name in names)} : {types}
    }}"""
    link = f"""
      %flag{{n}} = arith.cmpi ne, %k, %c{{digit}} : index
      %{{new}} = scf.if %flag{{n}} -> $T {{{{
        %r:{results} = func.call @next(%{{old}}) : ($T) -> ({types})
        %odd = arith.index_cast %k : index to i1
        %either = arith.select %odd, %r#0, %r#{results - 1} : $T
        scf.yield %either : $T
      }}}} else {{{{
        scf.yield %{{old}} : $T
      }}}}"""
    planned, _ = check(callee + row([link]), "entry=main arena=global")
    assert results > 1 or arenas(planned)[0] <= 3 * BYTES


def test_a_function_may_return_the_end_of_a_row_of_any_length():
    names = [{"old": f"w{n}", "new": f"w{n + 1}", "digit": n % 4} for n in range(40)]
    links = (
        BRANCH.format(n=n, name="x", type="$T", size="", **each) for n, each in enumerate(names)
    )
    head = ["func.func private @row(%k: index) -> $T {", "constants", "new w0", "fill w0 1"]
    callee = "\n".join([*head, *links, "return %w40 : $T }"])
    caller = for_each_choice("%r = func.call @row(%k) : (index) -> $T\nshow r")
    planned, _ = check(callee + caller, "entry=main arena=global")
    assert arenas(planned) == [2 * BYTES]


def switch(cases):
    labels = [*(f"case {n}" for n in range(len(cases) - 1)), "default"]
    regions = (f"{label} {{\n{case}\n}}" for label, case in zip(labels, cases, strict=True))
    return for_each_choice(f"%dv = scf.index_switch %k -> $D {' '.join(regions)}\nshow dv")


def filled(seed, length=16):
    return f"""
      %x = memref.alloc() : memref<{length}xi32>
      %dx = memref.cast %x : memref<{length}xi32> to $D
      fill dx {seed}
      scf.yield %dx : $D"""


def test_the_cases_of_a_switch_share_one_slot():
    planned, _ = check(switch([filled(n) for n in range(3)]), "entry=main arena=global")
    assert arenas(planned) == [BYTES]


def test_many_cases_of_different_lengths_share_the_longest():
    planned, _ = check(switch([filled(n, 16 - n) for n in range(6)]), "entry=main arena=global")
    assert arenas(planned) == [BYTES]


def test_two_buffers_of_one_case_stay_apart():
    both = """
      new x
      new y
      fill x 1
      mix x y
      show x
      %odd = arith.index_cast %length : index to i1
      %either = arith.select %odd, %x, %y : $T
      %dx = memref.cast %either : $T to $D
      scf.yield %dx : $D"""
    check(switch([both, both, filled(9)]), "entry=main arena=global")
