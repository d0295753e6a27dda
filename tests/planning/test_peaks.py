"""With a heap, planning never raises the worst-case peak."""

import pytest

from memdialect import preview_plan
from tests import upstream
from tests.accelerators.planning import parse
from tests.planning.harness import apply, arenas, plan, run
from tests.planning.shorthand import fault, program


def temporary(name, size=1024):
    """A large buffer that is allocated, used and freed at once."""
    type_ = f"memref<{size}xi32>"
    return f"""
    %{name} = memref.alloc() : {type_}
    %d{name} = memref.cast %{name} : {type_} to $D
    fill d{name} 1
    %{name}0 = memref.load %{name}[%c0] : {type_}
    %{name}1 = arith.extsi %{name}0 : i32 to i64
    func.call @printI64(%{name}1) : (i64) -> ()
    memref.dealloc %{name} : {type_}"""


def function(head, *lines):
    return "\n".join([f"func.func {head} {{", "constants", *lines, "return", "}"])


def recursion(name, callee, *lines, after=""):
    call = f"%m = arith.subi %n, %c1 : index\nfunc.call @{callee}(%m) : (index) -> ()"
    test = "%go = arith.cmpi sgt, %n, %c0 : index\nscf.if %go {"
    return function(f"private @{name}(%n: index)", test, *lines, call, after, "}")


START = function("@main()", "func.call @f(%c9) : (index) -> ()")
HELPER = "func.call @helper() : () -> ()"
DYNAMIC = """%size = arith.muli %n, %n : index
%dt = memref.alloc(%size) : $D
fill dt 1
show dt
memref.dealloc %dt : $D"""
PROGRAMS = {
    "before and after": recursion("f", "f", temporary("a"), after=temporary("b")) + START,
    "mutual": recursion("f", "g", temporary("a")) + recursion("g", "f", temporary("a")) + START,
    "beside one that is held": recursion(
        "f", "f", "new held", "fill held 1", temporary("a"), after="show held"
    )
    + START,
    "in a helper": function("private @helper()", temporary("a"))
    + recursion("f", "f", HELPER)
    + START,
    "dynamic": recursion("f", "f", DYNAMIC) + START,
    "slots": function(
        "@main()",
        """new first
        fill first 1
        %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %first) -> $T {
          new next
          mix old next
          memref.dealloc %old : $T
          scf.yield %next : $T
        }""",
        temporary("a"),
        "show last",
        "memref.dealloc %last : $T",
    ),
    "a result of several calls": f"""func.func private @make() -> $T {{
      constants
      {temporary("a")}
      new r
      fill r 1
      return %r : $T
    }}"""
    + function(
        "@main()",
        *(f"%{r} = call @make() : () -> $T\nshow {r}\nmemref.dealloc %{r} : $T" for r in "rs"),
    ),
    "never freed in either branch": function(
        "@main()",
        f"""%go = arith.cmpi ult, %c1, %c2 : index
        %r = scf.if %go -> $T {{
          new p
          fill p 1
          scf.yield %p : $T
        }} else {{
          {temporary("a")}
          new q
          fill q 2
          scf.yield %q : $T
        }}""",
        temporary("b"),
        "show r",
    ),
    "freed by a callee": function(
        "private @consume(%given: memref<1024xi32>)",
        "%dg = memref.cast %given : memref<1024xi32> to $D\nfill dg 1",
        "new small\nmix dg small\nmemref.dealloc %given : memref<1024xi32>",
        temporary("a", 1000),
        "show small\nmemref.dealloc %small : $T",
    )
    + function(
        "@main()",
        *(
            f"%{r} = memref.alloc() : memref<1024xi32>\n"
            f"func.call @consume(%{r}) : (memref<1024xi32>) -> ()"
            for r in "rs"
        ),
        HELPER,
    )
    + function("@helper()", temporary("a", 1040)),
    "a public callee": function("@helper()", temporary("a"))
    + function("@main()", temporary("a"), HELPER, temporary("b")),
    "a returned buffer": f"""func.func @make() -> memref<1024xi32> {{
      constants
      {temporary("a")}
      %r = memref.alloc() : memref<1024xi32>
      return %r : memref<1024xi32>
    }}"""
    + function("@main()", "%r = call @make() : () -> memref<1024xi32>"),
}


@pytest.mark.parametrize("lowering", [(), ("--convert-scf-to-cf",)], ids=["scf", "cf"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_arena_is_not_held_idle_beside_other_memory(name, lowering):
    source = upstream.mlir_opt(program(PROGRAMS[name]), *lowering)
    result, reference = run(plan(source)), run(source)
    assert (result.output, result.leaked <= reference.leaked) == (reference.output, True)
    assert result.peak <= reference.peak


@pytest.mark.parametrize("options", ["typed-storage=true", "algorithm=bump"])
def test_no_option_holds_a_temporary_at_each_level_of_a_recursion(options):
    assert run(plan(fault("recursion_peak"), options)).peak == 80_000


def test_one_arena_stays_while_it_costs_nothing():
    source = program(PROGRAMS["a public callee"]).replace("memref.dealloc", "//")
    planned = apply(source, "mem-plan")
    assert (arenas(planned.text), planned.remarks) == ([4096, 4096], [])


def test_a_limit_sees_the_lower_peak():
    plan = preview_plan(parse(program(PROGRAMS["a public callee"])), limit=4096)
    assert (plan.failure, plan.spaces[0].needed) == (None, 4096)


def test_a_large_inferred_bound_is_taken_only_with_no_heap():
    text = fault("clamped_size")
    assert arenas(plan(text, "arena=global")) == [128 << 20]
    staged = "convert-memref-to-mem,mem-assign-addresses{arena=global},convert-mem-to-memref"
    assert arenas(apply(text, staged).text) == [128 << 20]
    assert arenas(plan(text.replace("16777216", "64"))) == [512]


def test_a_declared_bound_elsewhere_does_not_make_a_guess_worth_taking():
    other = "func.func @g(%n: index {mem.max = 8}) { return }"
    assert run(plan(fault("clamped_size") + other)).peak == 32


def test_a_size_leaves_a_while_loop_for_a_block_of_its_own():
    head, _, loop = plan(fault("while_scalar_size")).partition("scf.for")
    assert (head.count("memref.alloc"), loop.count("memref.alloc")) == (2, 0)


def test_the_first_test_of_a_while_loop_guards_a_garbage_size():
    loop = """scf.while (%i = %c0) : (index) -> index {
      %go = arith.cmpi slt, %i, %n : index
      scf.condition(%go) %i : index
    } do {
    ^body(%j: index):
      %dt = memref.alloc(%size) : $D
      fill dt 1
      show dt
      memref.dealloc %dt : $D
      %next = arith.addi %j, %c1 : index
      scf.yield %next : index
    }"""
    calls = """%huge = arith.constant 1099511627776 : index
    func.call @f(%c0, %huge) : (index, index) -> ()
    func.call @f(%c3, %c4) : (index, index) -> ()"""
    source = program(function("@f(%n: index, %size: index)", loop) + function("@main()", calls))
    result = run(plan(source))
    assert (result.output, result.peak, result.mallocs) == (run(source).output, 16, 2)


def test_before_is_what_the_input_allocated():
    pool = preview_plan(parse(fault("carried_in_place")), entry="main").pools[0]
    assert (pool.before, pool.after) == (2048, 1024)


def test_a_static_arena_is_not_held_beside_later_dynamic_buffers():
    # Eliding the copy makes the plan lower at large sizes, and it is no higher at size 0.
    copied = """%da = memref.alloc(%n) : $D
    fill da 1
    %db = memref.alloc(%n) : $D
    memref.copy %da, %db : $D to $D
    memref.dealloc %da : $D
    show db
    memref.dealloc %db : $D"""
    size = "%g = memref.get_global @size : memref<index>\n%n = memref.load %g[] : memref<index>"
    declared = "memref.global @size : memref<index> = dense<100>\n"
    source = program(declared + function("@main()", temporary("s"), size, copied))
    result, reference = run(plan(source)), run(source)
    assert result.output == reference.output
    assert result.peak <= reference.peak


def test_a_static_arena_is_not_held_beside_the_one_size_that_is_large():
    # With equal unknowns the peak is where the first is live twice, beside the static buffer.
    body = f"""{temporary("t", 8)}
    %g = memref.get_global @sizes : memref<2xindex>
    %m = memref.load %g[%c0] : memref<2xindex>
    %da = memref.alloc(%m) : $D
    %db = memref.alloc(%m) : $D
    fill da 1
    mix da db
    {temporary("s")}
    show da
    show db
    memref.dealloc %da : $D
    memref.dealloc %db : $D
    %n = memref.load %g[%c1] : memref<2xindex>
    %dc = memref.alloc(%n) : $D
    fill dc 1
    show dc
    memref.dealloc %dc : $D"""
    declared = "memref.global @sizes : memref<2xindex> = dense<[4, 2000]>\n"
    source = program(declared + function("@main()", body))
    result, reference = run(plan(source)), run(source)
    assert (result.output, result.peak) == (reference.output, 8000)


def test_the_pool_that_placement_declares_does_not_make_a_guess_worth_taking():
    assert run(plan("mem.pool @default\n" + fault("clamped_size"))).peak == 32


def test_a_block_may_hold_buffers_that_follow_an_endless_loop():
    body = f"""{temporary("a")}
    cf.br ^again
    ^again:
    {temporary("b")}
    %status = arith.constant 0 : i32
    func.call @exit(%status) : (i32) -> ()
    cf.br ^again
    ^dead:
    new p
    fill p 1
    %go = arith.cmpi ult, %c1, %c2 : index
    %r = scf.if %go -> $T {{
      scf.yield %p : $T
    }} else {{
      new q
      mix p q
      scf.yield %q : $T
    }}
    show r
    cf.br ^end
    ^end:
    show p"""
    source = program("func.func private @exit(i32)\n" + function("@main()", body))
    assert run(plan(source)).output == run(source).output


def test_slots_are_not_held_beside_an_allocation_that_is_dead_but_not_yet_freed():
    big = "memref<640xi32>"
    body = f"""%late = memref.alloc() : {big}
    %always = arith.cmpi ult, %c1, %c2 : index
    %freed = arith.select %always, %late, %given : {big}
    %dl = memref.cast %late : {big} to $D
    fill dl 1
    show dl
    new p
    new q
    fill p 1
    fill q 2
    %x, %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %p, %b = %q) -> ($T, $T) {{
      new r
      mix a r
      memref.dealloc %a : $T
      new s
      mix b s
      memref.dealloc %b : $T
      scf.yield %r, %s : $T, $T
    }}
    show x
    show y
    memref.dealloc %x : $T
    memref.dealloc %y : $T
    memref.dealloc %freed : {big}"""
    call = f"%given = memref.alloc() : {big}\nfunc.call @f(%given) : ({big}) -> ()"
    source = program(function(f"@f(%given: {big})", body) + function("@main()", call))
    source = source.replace("16xi32", "160xi32")  # Alignment must not hide one more slot.
    result, reference = run(plan(source)), run(source)
    assert result.output == reference.output
    assert result.peak <= reference.peak


def test_a_recursion_does_not_take_a_small_bound_at_each_level():
    size = """%leaf = arith.cmpi eq, %n, %c1 : index
    %large = arith.constant 16000 : index
    %size = arith.select %leaf, %large, %c4 : index
    %dt = memref.alloc(%size) : $D
    fill dt 1"""
    text = recursion("f", "f", size, after="show dt\nmemref.dealloc %dt : $D") + START
    assert run(plan(program(text))).peak == run(program(text)).peak == 64000 + 8 * 16


def test_large_sizes_that_add_up_to_a_constant_are_not_both_taken_at_their_bounds():
    body = """%low = arith.constant 100000 : index
    %high = arith.constant 200000 : index
    %sum = arith.constant 300000 : index
    %step = arith.constant 33332 : index
    scf.for %i = %low to %high step %step {
      %rest = arith.subi %sum, %i : index
      %da = memref.alloc(%i) : $D
      %db = memref.alloc(%rest) : $D
      fill da 1
      mix da db
      %v = memref.load %db[%c0] : $D
      %wide = arith.extsi %v : i32 to i64
      func.call @printI64(%wide) : (i64) -> ()
      memref.dealloc %da : $D
      memref.dealloc %db : $D
    }"""
    assert run(plan(program(function("@main()", body)))).peak == 1_200_000


def test_a_recursion_does_not_hold_the_bound_of_what_a_helper_returns():
    make = """func.func private @make(%n: index) -> $D {
      %large = arith.constant 16000 : index
      %size = arith.minui %n, %large : index
      %dr = memref.alloc(%size) : $D
      fill dr 1
      return %dr : $D
    }"""
    made = "%dt = func.call @make(%n) : (index) -> $D"
    source = program(
        make + recursion("f", "f", made, after="show dt\nmemref.dealloc %dt : $D") + START
    )
    assert run(plan(source)).peak <= run(source).peak
