"""A limit counts everything that is in its memory."""

import pytest

from memdialect import LimitExceeded, PlanError, preview_plan
from memdialect.reports.text import to_text
from tests import upstream
from tests.accelerators.planning import parse
from tests.planning.harness import plan
from tests.planning.shorthand import fault

B = "memref<1000xi8>"
USE = f"func.func private @use({B}) attributes {{mem.borrows}}\n"
ALLOCA = f"%b = memref.alloca() : {B}\nfunc.call @use(%b) : ({B}) -> ()"


def function(*lines):
    body = "\n".join(lines)
    return f"{USE}func.func @f(%n: index, %c: i1) {{\n{body}\nreturn\n}}"


def needed(text, limit="1"):
    with pytest.raises(LimitExceeded) as raised:
        plan(text, f'limit="{limit}"')
    return raised.value.needed


@pytest.mark.parametrize(
    ("name", "limit", "size"),
    [
        ("alloca_after_call", "1", 8000),
        ("alloca_in_loop", "1", 400_000),
        ("mutable_global", "1", 8000),
        ("other_function_op", "1", 2 << 20),
        ("device_allocations", "device=1", 2 << 20),
        ("dynamic_shared", "workgroup=1", 72 << 10),
    ],
)
def test_what_is_needed(name, limit, size):
    assert needed(fault(name), limit) == size
    plan(fault(name), f'limit="{limit[:-1]}{size}"')
    assert "Nothing is allocated" not in to_text(preview_plan(parse(fault(name))))


def test_dynamic_shared_memory_counts_after_outlining_too():
    outlined = upstream.mlir_opt(fault("dynamic_shared"), "--gpu-kernel-outlining")
    assert needed(outlined, "workgroup=1") == 72 << 10


LLVM_ALLOCA = """%k = "llvm.mlir.constant"() <{value = 10 : i64}> : () -> i64
%p = "llvm.alloca"(%k) <{elem_type = !llvm.array<25 x i32>}> : (i64) -> !llvm.ptr"""
LEAKY_LOOP = f"""%first = memref.alloc() : {B}
%last = affine.for %i = 0 to 10 iter_args(%old = %first) -> {B} {{
  %new = memref.alloc() : {B}
  "my.use"(%new) : ({B}) -> ()
  affine.yield %new : {B}
}}
memref.dealloc %last : {B}"""


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (function("affine.for %i = 0 to %n {", ALLOCA, "}"), None),
        (function("affine.for %i = 0 to %n { memref.alloca_scope {", ALLOCA, "} }"), 1000),
        (function("cf.br ^again", "^again:", ALLOCA, "cf.cond_br %c, ^again, ^end", "^end:"), None),
        (function("affine.parallel (%i) = (0) to (4) {", ALLOCA, "}"), 4000),
        (function(LLVM_ALLOCA), 1000),
        (function(f'%b = "my.alloc"() : () -> {B}'), 1000),
        (function(LEAKY_LOOP), 10_000),
        (f"memref.global @unused : {B} = uninitialized", 1000),
        (f"%outside = memref.alloc() : {B}", 1000),
    ],
)
def test_other_ways_to_take_memory(text, size):
    assert needed(text) == size


def test_constants_of_the_default_space_lie_with_the_code():
    text = f"memref.global constant @table : {B} = dense<1>"
    assert "@table" in plan(text, "limit=1")
    assert needed(text.replace("xi8>", "xi8, 1>"), "1=1") == 1000


def test_the_only_pool_holds_the_globals_too():
    with pytest.raises(LimitExceeded, match="needs 8000 bytes"):
        plan("mem.pool @sram capacity 4096\n" + fault("mutable_global"))
    assert "@state" in plan("mem.pool @sram capacity 4096 base 4096\n" + fault("mutable_global"))


@pytest.mark.parametrize(
    "text",
    [
        function("%b = memref.alloca(%n) : memref<?xi8>"),
        function('%b = "my.alloc"(%n) : (index) -> memref<?xi8>'),
        function("%b = func.call @malloc(%n) : (index) -> !llvm.ptr")
        + "func.func private @malloc(index) -> !llvm.ptr",
    ],
)
def test_what_cannot_be_sized_fails_a_limit_and_a_plan_with_no_heap(text):
    assert needed(text, "1GiB") is None
    for arena in ("global", "argument"):
        with pytest.raises(PlanError, match="allows no heap"):
            plan(text, f"arena={arena}")


def in_a_loop(callee, *lines):
    return callee + function("affine.for %i = 0 to 100 {", *lines, "}")


MADE = f"%r = func.call @make(%c) : (i1) -> {B}\nmemref.dealloc %r : {B}"
NEW = f"%a = memref.alloc() : {B}"
LEAKS = {
    "not returned on one path": in_a_loop(
        f"""func.func @make(%c: i1) -> {B} {{
          {NEW}
          cf.cond_br %c, ^same, ^other
        ^same:
          return %a : {B}
        ^other:
          %b = memref.alloc() : {B}
          return %b : {B}
        }}""",
        MADE,
    ),
    "one of two is returned": in_a_loop(
        f"""func.func @make(%c: i1) -> {B} {{
          {NEW}
          %b = memref.alloc() : {B}
          %r = arith.select %c, %a, %b : {B}
          return %r : {B}
        }}""",
        MADE,
    ),
    "a callee may free it": in_a_loop(
        f"func.func @drop(%a: {B}, %c: i1) {{\nscf.if %c {{ memref.dealloc %a : {B} }}\nreturn\n}}",
        NEW,
        f"func.call @drop(%a, %c) : ({B}, i1) -> ()",
    ),
    "under a condition": in_a_loop(
        "", NEW, f'"my.use"(%a) : ({B}) -> ()', f"bufferization.dealloc (%a : {B}) if (%c)"
    ),
    "the last that a loop carries": in_a_loop(
        f"""func.func private @g() {{
          {NEW}
          %last = affine.for %i = 0 to 4 iter_args(%old = %a) -> {B} {{
            %new = memref.alloc() : {B}
            memref.dealloc %old : {B}
            affine.yield %new : {B}
          }}
          "my.use"(%last) : ({B}) -> ()
          return
        }}""",
        "func.call @g() : () -> ()",
    ),
    "from an indirect call": in_a_loop(
        f"func.func private @make() -> {B} {{\n{NEW}\nreturn %a : {B}\n}}",
        f"%make = func.constant @make : () -> {B}",
        f"%r = func.call_indirect %make() : () -> {B}",
    ),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_counts_each_time(name):
    assert needed(LEAKS[name]) >= 100_000


@pytest.mark.parametrize(
    ("guard", "leaks"), [("", False), ("scf.if %go", True), ("scf.if %c", True)]
)
def test_what_a_branch_yields_leaks_unless_it_is_surely_freed(guard, leaks):
    free = f"memref.dealloc %r : {B}"
    arm = f"{{\n{NEW}\nscf.yield %a : {B}\n}}"
    callee = f"""func.func private @g(%c: i1, %go: i1) {{
      %r = scf.if %c -> {B} {arm} else {arm}
      "my.use"(%r) : ({B}) -> ()
      {f"{guard} {{ {free} }}" if guard else free}
      return
    }}"""
    assert (needed(in_a_loop(callee, "func.call @g(%c, %c) : (i1, i1) -> ()")) >= 100_000) == leaks


def test_a_callee_that_surely_frees_leaves_no_leak():
    drop = f"func.func @drop(%a: {B}) {{\nmemref.dealloc %a : {B}\nreturn\n}}"
    assert needed(in_a_loop(drop, NEW, f"func.call @drop(%a) : ({B}) -> ()")) == 1000


def test_a_callback_runs_above_the_stack_of_its_caller():
    callback = f"func.func private @g() {{\n{ALLOCA}\nreturn\n}}\nfunc.func private @ext(() -> ())"
    passed = "%g = func.constant @g : () -> ()\nfunc.call @ext(%g) : (() -> ()) -> ()"
    assert needed(callback + function(ALLOCA, passed)) == 2000


def test_private_attributions_count():
    text = """gpu.module @m {
      gpu.func @k() private(%p: memref<1000xi32, 5>) kernel { gpu.return }
    }"""
    assert needed(text, "5=1") == 4000


@pytest.mark.parametrize("name", ["memalign", "my_allocator"])
def test_what_an_allocator_gives_has_no_bound(name):
    declared = f"llvm.func @{name}() -> !llvm.ptr\nllvm.func @free(!llvm.ptr)\n"
    calls = f"%p = llvm.call @{name}() : () -> !llvm.ptr\nllvm.call @free(%p) : (!llvm.ptr) -> ()"
    assert needed(declared + function(calls), "4096") is None


def test_alignment_counts_outside_arenas_too():
    line = "memref.global @g{} : memref<16xi8> = uninitialized {{alignment = 4096}}\n"
    assert needed(line.format(0) + line.format(1) + function()) == 4096 + 16
    alloca = "%a{} = memref.alloca() {{alignment = 4096}} : memref<16xi8>"
    assert needed(function(alloca.format(0), alloca.format(1))) == 4096 + 16


@pytest.mark.parametrize(
    ("type_", "size"),
    [
        ("!llvm.struct<(i8, i32, i8)>", 12),
        ("!llvm.array<4 x vector<4xf32>>", 64),
        ("!llvm.struct<packed (i8, i32, i8)>", 6),
        ('!llvm.struct<"node", (ptr, array<3 x struct<(i16, i8)>>)>', 24),
    ],
)
def test_the_size_of_a_struct(type_, size):
    one = "%k = llvm.mlir.constant(1 : i64) : i64"
    assert needed(function(one, f"%p = llvm.alloca %k x {type_} : (i64) -> !llvm.ptr")) == size


def test_a_mutable_global_of_another_dialect_counts():
    type_ = "tensor<1000xi32>"
    declared = f"ml_program.global private mutable @g(dense<0> : {type_}) : {type_}\n"
    assert needed(declared + function()) == 4000


@pytest.mark.parametrize("lowering", [(), ("--convert-scf-to-cf",)], ids=["scf", "cf"])
@pytest.mark.parametrize(
    "chosen",
    [
        f"{NEW}\n%b = memref.alloc() : {B}\n%r = arith.select %c, %a, %b : {B}",
        f"%r = scf.if %c -> {B} {{\n{NEW}\nscf.yield %a : {B}\n}} else {{ scf.yield %x : {B} }}",
    ],
    ids=["select", "new or given"],
)
def test_what_the_deallocation_pipeline_frees_is_no_leak(chosen, lowering):
    make = f"func.func @make(%c: i1, %x: {B}) -> {B} {{\n{chosen}\nreturn %r : {B}\n}}"
    text = make + function(
        f"%x = memref.alloc() : {B}",
        "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index",
        "scf.for %i = %c0 to %n step %c1 {",
        f"%r = func.call @make(%c, %x) : (i1, {B}) -> {B}\nfunc.call @use(%r) : ({B}) -> ()\n}}",
    )
    assert needed(upstream.mlir_opt(text, "--buffer-deallocation-pipeline", *lowering)) <= 4000


def test_a_function_pointer_that_stays_in_the_module_counts_once():
    callee = f"func.func private @g() {{\n{ALLOCA}\nreturn\n}}"
    applying = (
        "func.func private @apply(%g: () -> ()) {\nfunc.call_indirect %g() : () -> ()\nreturn}"
    )
    passed = "%g = func.constant @g : () -> ()\nfunc.call @apply(%g) : (() -> ()) -> ()"
    assert needed(callee + applying + function(passed)) == 1000
