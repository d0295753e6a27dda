"""Sizes that are known only at run time, run by upstream MLIR."""

import re
import subprocess

import pytest

from tests import upstream
from tests.planning.harness import arenas, plan, run
from tests.planning.shorthand import check, program, refused

DYNAMIC = """
func.func @kernel(%n: index BOUND) {
  constants
  %twice = arith.muli %n, %c2 : index
  %da = memref.alloc(%twice) : $D
  fill da 1
  %db = memref.alloc(%n) : $D
  mix da db
  new s
  mix db s
  %dc = memref.alloc(%n) : $D
  mix s dc
  %half = memref.dim %dc, %c0 : $D
  %dd = memref.alloc(%half) : $D
  mix db dd
  show dc
  show dd
  return
}
func.func @main() {
  %n = arith.constant 100 : index
  func.call @kernel(%n) : (index) -> ()
  return
}"""


def test_dynamic_sizes_share_one_arena():
    _, result = check(DYNAMIC.replace("BOUND", ""), "")
    assert result.mallocs == 1
    assert result.peak <= 3 * 400 + 64


def test_a_constant_argument_bounds_a_size():
    planned, result = check(DYNAMIC.replace("BOUND", ""), "entry=main arena=global")
    assert (arenas(planned), result.mallocs) == ([1200], 0)


def test_a_declared_bound_is_checked_when_the_program_runs():
    planned, _ = check(DYNAMIC.replace("BOUND", "{mem.max = 100}"), "arena=global")
    assert arenas(planned) == [1200]
    too_small = plan(program(DYNAMIC.replace("BOUND", "{mem.max = 99}")), "arena=global")
    with pytest.raises((AssertionError, subprocess.SubprocessError), match="exited with -6"):
        run(too_small)


def test_no_heap_needs_a_bound():
    error = refused(DYNAMIC.replace("BOUND", ""), "arena=global", "has no bound.*mem.max")
    assert error.op.location.line.data == program(DYNAMIC).split("%da =")[0].count("\n") + 1


def test_a_dynamic_result_is_allocated_by_the_caller():
    _, result = check(
        """
    func.func private @step(%dfrom: $D) -> $D {
      %c0 = arith.constant 0 : index
      %n = memref.dim %dfrom, %c0 : $D
      %dr = memref.alloc(%n) : $D
      mix dfrom dr
      return %dr : $D
    }
    func.func @kernel(%dx: $D) {
      constants
      %dlast = scf.for %i = %c0 to %c9 step %c1 iter_args(%dcur = %dx) -> $D {
        %dnext = func.call @step(%dcur) : ($D) -> $D
        scf.yield %dnext : $D
      }
      show dlast
      return
    }
    func.func @main() {
      %a = memref.alloca() : $T
      fill a 1
      %dx = memref.cast %a : $T to $D
      func.call @kernel(%dx) : ($D) -> ()
      return
    }""",
        "",
    )
    assert (result.mallocs, result.peak, result.leaked) == (1, 128, 0)


def test_a_size_is_bounded_call_by_call():
    planned, _ = check(
        """
    func.func private @area(%n: index, %m: index) {
      %size = arith.muli %n, %m : index
      %dt = memref.alloc(%size) : $D
      fill dt 1
      show dt
      return
    }
    func.func @main() {
      constants
      func.call @area(%c9, %c2) : (index, index) -> ()
      func.call @area(%c2, %c8) : (index, index) -> ()
      return
    }""",
        "entry=main arena=global",
    )
    assert arenas(planned) == [4 * 18]


def test_each_call_provides_what_its_own_result_needs():
    planned, _ = check(
        """
    func.func private @make(%n: index) -> $D {
      %dt = memref.alloc(%n) : $D
      fill dt 1
      return %dt : $D
    }
    func.func @main() {
      constants
      %dlong = func.call @make(%c9) : (index) -> $D
      %dshort = func.call @make(%c2) : (index) -> $D
      show dlong
      show dshort
      return
    }""",
        "entry=main arena=global",
    )
    assert arenas(planned) == [4 * 11]


@pytest.mark.parametrize(("most", "sizes"), [(100, [400]), (2**31 - 1, [])])
def test_an_inferred_bound_is_allocated_unless_it_is_absurd(most, sizes):
    text = f"""
    func.func @clamp(%n: index) {{
      %most = arith.constant {most} : index
      %size = arith.minui %n, %most : index
      %dt = memref.alloc(%size) : $D
      fill dt 1
      show dt
      return
    }}"""
    assert arenas(plan(program(text))) == sizes


def test_a_declared_bound_fits_its_type():
    refused("func.func @f(%n: i8 {mem.max = 200}) { return }", "", "at most 127")


CHECKS = {
    "assert": 'cf.assert %is_valid, "a size is negative"',
    "exit": "scf.if %is_valid { } else { func.call @stop() : () -> () }",
    "checker": "func.call @validate(%n) : (index) -> ()",
}


@pytest.mark.parametrize("name", CHECKS)
def test_a_size_is_not_allocated_before_it_is_checked(name):
    """With a negative size, an arena at the top would be null by the time that %a is filled."""
    text = f"""
    func.func private @stop()
    func.func private @validate(index)
    func.func @kernel(%n: index) {{
      constants
      new a
      fill a 1
      show a
      %is_valid = arith.cmpi sge, %n, %c0 : index
      {CHECKS[name]}
      %dt = memref.alloc(%n) : $D
      fill dt 1
      show dt
      return
    }}"""
    planned = plan(program(text))
    check_at = re.search(r"cf.assert|call @stop|call @validate", planned).start()
    assert arenas(planned[:check_at]) == [64]
    assert "memref.alloc(%" in planned[check_at:]
    assert "memref.alloc(%" not in planned[:check_at]


def test_the_extent_of_an_allocation_stays_an_affine_symbol():
    text = """
    func.func @kernel(%n: index, %dx: $D) {
      %c0 = arith.constant 0 : index
      %dlast = affine.for %j = 0 to 4 iter_args(%dcur = %dx) -> $D {
        %dt = memref.alloc(%n) : $D
        %extent = memref.dim %dt, %c0 : $D
        affine.for %i = 0 to %extent {
          %v = affine.load %dcur[symbol(%n) - 1 - %i] : $D
          affine.store %v, %dt[%i] : $D
        }
        affine.yield %dt : $D
      }
      show dlast
      return
    }"""
    assert "affine.for" in upstream.mlir_opt(plan(program(text)))


STATIC_CALLEES = """
func.func private @inner(%dx: $D) {
  new t
  mix dx t
  mix t dx
  return
}
func.func private @outer(%dx: $D) {
  new u
  mix dx u
  func.call @inner(%dx) : ($D) -> ()
  show u
  return
}
func.func @kernel(%n: index) {
  %da = memref.alloc(%n) : $D
  fill da 1
  CALLS
  show da
  return
}
func.func @main() {
  %n = arith.constant 20 : index
  func.call @kernel(%n) : (index) -> ()
  return
}"""


@pytest.mark.parametrize("calls", [1, 2])
def test_callees_take_their_static_bytes_from_an_arena_sized_at_run_time(calls):
    call = "func.call @outer(%da) : ($D) -> ()\n"
    _, result = check(STATIC_CALLEES.replace("CALLS", calls * call), "")
    assert result.mallocs == 1


@pytest.mark.parametrize("factor", ["%c2", "%n"])
def test_a_size_may_come_from_arithmetic_that_wraps(factor):
    text = f"""func.func @f(%given: index) {{
      constants
      %n = arith.maxsi %given, %c0 : index
      %large = arith.constant 6364136223846793005 : index
      new b
      fill b 10
      %hash = arith.muli {factor}, %large : index
      %rest = arith.remsi %hash, %c8 : index
      %size = arith.subi %c8, %rest : index
      %da = memref.alloc(%size) : $D
      %dc = memref.alloc(%size) : $D
      fill da 1
      fill dc 50
      show da
      show dc
      show b
      return
    }}
    func.func @main() {{
      constants
      func.call @f(%c2) : (index) -> ()
      return
    }}"""
    check(text, "")


BESIDE_GARBAGE = """func.func private @exit(i32)
func.func @work(%ok: i1, %m: index, %given: GIVEN) {
  constants
  %da = memref.alloc(%m) : $D
  fill da 7
  show da
  BODY
  show da
  return
}
func.func @main() {
  constants
  %no = arith.constant false
  %huge = arith.constant 1099511627776 : index
  %one = memref.alloca() : memref<1xi32>
  %wide = memref.reinterpret_cast %one to offset: [0], sizes: [%huge], strides: [0]
    : memref<1xi32> to memref<?xi32, strided<[0]>>
  func.call @work(%no, %c4, PASSED) : (i1, index, GIVEN) -> ()
  return
}"""
USE_GARBAGE = "%db = memref.alloc(%n) : $D\nfill db 1\nshow db"


@pytest.mark.parametrize(
    ("type_", "passed", "body"),
    [
        (
            "index",
            "%huge",
            f"""%n = arith.addi %given, %c0 : index
            scf.if %ok {{}} else {{
              %status = arith.constant 0 : i32
              func.call @exit(%status) : (i32) -> ()
            }}
            {USE_GARBAGE}""",
        ),
        (
            "memref<?xi32, strided<[0]>>",
            "%wide",
            f"""%n = memref.dim %given, %c0 : memref<?xi32, strided<[0]>>
            scf.if %ok {{
              {USE_GARBAGE}
            }}""",
        ),
    ],
    ids=["after an exit", "of a broadcast"],
)
def test_a_size_that_is_never_used_may_be_huge(type_, passed, body):
    text = BESIDE_GARBAGE.replace("GIVEN", type_).replace("PASSED", passed).replace("BODY", body)
    check(text, "")


# Where the condition is false, the size is negative.
GUARDED_CALLS = """
func.func @main() {
  %six = arith.constant 6 : index
  %negative = arith.constant -5 : index
  %true = arith.constant true
  %false = arith.constant false
  func.call @kernel(%six, %true) : (index, i1) -> ()
  func.call @kernel(%negative, %false) : (index, i1) -> ()
  return
}"""


def test_a_buffer_that_outlives_the_branch_that_computes_its_size():
    text = """
    func.func @kernel(%n: index, %c: i1) {
      constants
      %dz = memref.alloc(%c2) : $D
      fill dz 9
      %dr = scf.if %c -> $D {
        %m = arith.subi %n, %c1 : index
        %da = memref.alloc(%m) : $D
        fill da 1
        scf.yield %da : $D
      } else {
        scf.yield %dz : $D
      }
      new t
      mix dr t
      show dr
      show t
      return
    }"""
    assert check(text + GUARDED_CALLS)[1].mallocs == 1


@pytest.mark.parametrize(
    "body",
    [
        "fill da 1",
        """linalg.fill ins(%k : i32) outs(%da : $D)
        show da
        linalg.fill ins(%l : i32) outs(%da : $D)""",
        """%db = memref.alloc(%m) : $D
        fill db 2
        linalg.mul ins(%db, %db : $D, $D) outs(%da : $D)""",
    ],
    ids=["plain", "split", "in place"],
)
@pytest.mark.parametrize("options", ["", "entry=main", "typed-storage=true"])
def test_a_result_of_dynamic_size_in_the_storage_of_its_caller(body, options):
    text = f"""
    func.func private @make(%n: index) -> $D {{
      constants
      %k = arith.constant 4 : i32
      %l = arith.constant 5 : i32
      %m = arith.subi %n, %c1 : index
      %da = memref.alloc(%m) : $D
      {body}
      return %da : $D
    }}
    func.func @kernel(%n: index, %c: i1) {{
      scf.if %c {{
        %dr = func.call @make(%n) : (index) -> $D
        show dr
        memref.dealloc %dr : $D
      }}
      return
    }}"""
    assert check(text + GUARDED_CALLS, options)[1].leaked == 0
