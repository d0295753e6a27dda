"""What entry points ask of their callers, run by upstream MLIR."""

import re

import pytest

from tests.planning.harness import arenas, plan, run
from tests.planning.shorthand import LIBRARY, T, check, program, refused

ENTRIES = """
func.func @first(%to: $T) {
  new t
  fill t 1
  mix t to
  return
}
func.func @second(%to: $T) {
  new t
  mix to t
  mix t to
  return
}
func.func @main() {
  new a
  func.call @first(%a) : ($T) -> ()
  func.call @second(%a) : ($T) -> ()
  show a
  return
}"""


def test_entries_share_a_global_arena_unless_one_calls_the_other():
    planned, _ = check(ENTRIES, "arena=global")
    assert arenas(planned) == [128]


def test_a_pin_is_never_moved_to_make_room_for_another_entry():
    pinned = ENTRIES.replace("new a", "new a {mem.offset = 64}")
    refused(pinned, "arena=global", "%a cannot keep its pin.*entry=")
    planned, _ = check(pinned, "arena=global entry=main")
    assert arenas(planned) == [128]


def test_a_function_whose_address_is_taken_keeps_its_signature():
    planned, _ = check(
        ENTRIES.replace(
            "func.call @first(%a)",
            "%f = func.constant @first : ($T) -> ()\nfunc.call_indirect %f(%a)",
        ),
        "entry=main arena=global",
    )
    assert f"@first(%to: {T})" in planned


def drive(planned, body):
    """Add a `@main` that stands for the firmware around the planned functions."""
    head, _, _ = planned.rpartition("}")
    return run(
        head
        + program(f"func.func @main() {{\nconstants\n{body}\nreturn\n}}").removesuffix(LIBRARY)
        + "}"
    )


MODEL = """
func.func @model(%in: $T) -> $T {
  new t
  mix in t
  new u
  mix t u
  new r
  mix u r
  return %r : $T
}"""


@pytest.fixture(scope="module")
def model_output():
    body = "new x\nfill x 5\n%y = func.call @model(%x) : ($T) -> $T\nshow y"
    return run(program(MODEL + f"func.func @main() {{\n{body}\nreturn\n}}")).output


def test_the_caller_supplies_the_arena_and_the_result(model_output):
    planned = plan(program(MODEL), "arena=argument out-params=true")
    marks = re.search(r"memref<128xi8> \{(.*?)\}", planned)[1].split(", ")
    assert sorted(marks) == ["memdialect.alignment = 4 : i64", 'memdialect.pool = "default"']
    result = drive(
        planned,
        """%x = memref.alloca() : $T
        %y = memref.alloca() : $T
        %pool = memref.alloca() {alignment = 4} : memref<128xi8>
        fill x 5
        func.call @model(%x, %y, %pool) : ($T, $T, memref<128xi8>) -> ()
        show y""",
    )
    assert (result.output, result.mallocs) == (model_output, 0)


@pytest.mark.parametrize("arena", ["argument", "global"])
def test_inputs_and_outputs_live_in_the_workspace(model_output, arena):
    planned = plan(program(MODEL), f"arena={arena} workspace-io=true")
    offsets = dict(re.findall(r'role = "(\w+)", pool = "default", offset = (\d+)', planned))
    pool = "memref<128xi8>"
    source, passed, passed_type = "memref.get_global @memdialect_default", "", ""
    if arena == "argument":
        source, passed, passed_type = "memref.alloca() {alignment = 4}", "%pool", pool
    result = drive(
        planned,
        f"""%pool = {source} : {pool}
        %at_x = arith.constant {offsets["input"]} : index
        %at_y = arith.constant {offsets["output"]} : index
        %x = memref.view %pool[%at_x][] : {pool} to $T
        %y = memref.view %pool[%at_y][] : {pool} to $T
        fill x 5
        func.call @model({passed}) : ({passed_type}) -> ()
        show y""",
    )
    assert (result.output, result.mallocs) == (model_output, 0)


def test_a_returned_buffer_needs_a_heap_or_an_out_parameter():
    refused(MODEL, "arena=global", "caller's to free; set out-params=true")


def test_out_parameters_reach_the_calls_inside_the_module():
    main = "func.func @main() {\nnew x\nfill x 5\n%y = func.call @model(%x) : ($T) -> $T\n"
    _, result = check(
        MODEL + main + "show y\nmemref.dealloc %y : $T\nreturn\n}", "arena=global out-params=true"
    )
    assert result.mallocs == 0


def test_an_input_and_an_output_in_the_workspace_are_worked_on_in_place():
    square = "linalg.mul ins(%{0}, %{0} : $T, $T) outs(%{1} : $T)\n"
    model = f"""
    func.func @model(%x: $T, %y: $T) {{
      new t
      {square.format("x", "t")}
      {square.format("t", "y")}
      return
    }}"""
    planned = plan(program(model), "arena=global workspace-io=true")
    assert arenas(planned) == [64]
    result = drive(
        planned,
        """%pool = memref.get_global @memdialect_default : memref<64xi8>
        %x = memref.view %pool[%c0][] : memref<64xi8> to $T
        fill x 5
        func.call @model() : () -> ()
        show x""",
    )
    assert result.output.split() == [str(n**4) for n in range(5, 21)]


def test_a_function_that_no_entry_reaches_takes_no_bytes():
    main = "func.func @main() {\nnew a\nfill a 1\nshow a\nreturn\n}"
    planned, _ = check(MODEL + main, "entry=main arena=global")
    assert arenas(planned) == [64]


@pytest.mark.parametrize(
    ("results", "body", "reason"),
    [
        ("$T", "return %x : $T", "may be an argument"),
        ("$T, $T", "new r\nreturn %r, %r : $T, $T", "same buffer as another"),
        (
            "memref<4xi32, strided<[1], offset: 4>>",
            """new r
            %part = memref.subview %r[4] [4] [1] : $T to memref<4xi32, strided<[1], offset: 4>>
            return %part : memref<4xi32, strided<[1], offset: 4>>""",
            "layout",
        ),
    ],
)
def test_a_call_in_the_module_never_gets_a_copy_for_an_alias(results, body, reason):
    names = "%a, %b" if results == "$T, $T" else "%a"
    text = f"""
    func.func @model(%x: $T) -> ({results}) {{
      {body}
    }}
    func.func @main(%x: $T) {{
      {names} = func.call @model(%x) : ($T) -> ({results})
      return
    }}"""
    refused(text, "out-params=true", reason)


def test_a_result_keeps_its_alignment_and_its_pin():
    model = program(MODEL.replace("new r", "new r {alignment = 64, mem.offset = 128}"))
    assert "memdialect.alignment = 64" in plan(model, "out-params=true")
    planned = plan(model, "arena=global workspace-io=true")
    assert 'role = "output", pool = "default", offset = 128' in planned
    assert "uninitialized {alignment = 64" in planned


def test_an_indirect_call_runs_only_functions_of_its_type():
    _, result = check(
        """
    func.func private @inner(%x: $T) {
      show x
      return
    }
    func.func private @outer() {
      new t
      fill t 1
      %f = func.constant @inner : ($T) -> ()
      func.call_indirect %f(%t) : ($T) -> ()
      return
    }
    func.func @main() {
      %f = func.constant @outer : () -> ()
      func.call_indirect %f() : () -> ()
      return
    }""",
        "entry=main arena=global",
    )
    assert result.mallocs == 0


def test_inputs_and_outputs_may_lie_in_a_pool_with_a_base():
    source = program("mem.pool @sram capacity 1024 base 4096" + MODEL)
    planned = plan(source, "arena=global workspace-io=true")
    assert re.findall(r'role = "(\w+)", pool = "sram"', planned) == ["input", "output"]


def test_a_private_function_that_nothing_calls_is_named_as_such():
    text = "func.func private @unused() -> $T {\n new a\n return %a : $T\n}"
    error = refused(text, "arena=global", "the caller's to free")
    assert "nothing calls @unused" in str(error)


def test_a_flag_that_a_callee_returns_shows_that_no_argument_is_freed():
    text = """
    func.func private @either(%given: $T, %go: i1) -> ($T, i1) {
      %r = scf.if %go -> $T {
        new fresh
        mix given fresh
        scf.yield %fresh : $T
      } else {
        scf.yield %given : $T
      }
      return %r, %go : $T, i1
    }
    func.func @entry(%a: $T, %go: i1) {
      %r, %owned = call @either(%a, %go) : ($T, i1) -> ($T, i1)
      show r
      scf.if %owned {
        memref.dealloc %r : $T
      }
      return
    }
    func.func @main() {
      %yes = arith.constant true
      %no = arith.constant false
      new a
      fill a 1
      call @entry(%a, %yes) : ($T, i1) -> ()
      call @entry(%a, %no) : ($T, i1) -> ()
      show a
      memref.dealloc %a : $T
      return
    }"""
    assert check(text, "arena=global")[1].mallocs == 0
    always = "%true = arith.constant true\nreturn %r, %true"
    refused(text.replace("return %r, %go", always), "arena=global", "freed by @entry")
