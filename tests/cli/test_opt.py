"""`memdialect-opt`, called in this process."""

import gc
import io
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from memdialect.cli import flags, pipeline
from memdialect.cli.opt import main
from memdialect.syntax import reading
from memdialect.transforms import get_all_passes
from tests.cli.sample_passes import PASSES
from tests.upstream import mlir_opt

PROGRAM = """\
func.func @f() -> i32 {
  %c = arith.constant 1 : i32
  return %c : i32
}
"""
ERROR = """\
in.mlir:2:8: error: needs 8 bytes (4 allowed)
  %c = arith.constant 1 : i32
       ^
in.mlir:1:1: note: in this function
func.func @f() -> i32 {
^
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    """Runs the command with `text` both in in.mlir and on standard input."""
    monkeypatch.chdir(tmp_path)
    for module in (pipeline, flags):
        monkeypatch.setattr(module, "get_all_passes", lambda: get_all_passes() | PASSES)

    def run(*arguments, text=PROGRAM):
        data = text.encode() if isinstance(text, str) else text
        Path("in.mlir").write_bytes(data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return Result(main(arguments), *capsys.readouterr())

    return run


def test_every_way_in_and_out(opt):
    expected = opt("in.mlir")
    assert "%c = arith.constant 1 : i32" in expected.out
    assert opt() == opt("-") == opt("-", "-o", "-") == expected == (0, expected.out, "")
    assert opt("-allow-unregistered-dialect", "-pass-pipeline=builtin.module(cse)") == expected
    assert opt("in.mlir", "-o", "in.mlir") == (0, "", "")
    assert Path("in.mlir").read_text() == expected.out


def test_the_interpreter_is_left_as_it_was(opt):
    def state():
        return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), sys.getrecursionlimit()

    before = state()
    opt()
    assert state() == before


def test_an_error_shows_lines_and_keeps_the_output(opt):
    assert opt("in.mlir", "-p", "misbehave", "-o", "in.mlir") == (1, "", ERROR)
    assert Path("in.mlir").read_text() == PROGRAM


def test_a_byte_order_mark_and_crlf_do_not_show_in_errors(opt):
    text = "\ufeff" + PROGRAM.replace("\n", "\r\n")
    assert opt("in.mlir", "-p", "misbehave", text=text).err == ERROR


def test_a_location_leads_to_another_file(opt):
    Path("model.py").write_text("import x\n\ty = relu(x)\n")
    text = PROGRAM.replace("1 : i32", '1 : i32 loc("model.py":2:6)')
    errors = opt("-p", "misbehave", text=text).err
    assert errors.startswith(
        "model.py:2:6: error: needs 8 bytes (4 allowed)\n\ty = relu(x)\n\t    ^"
    )
    Path("model.py").unlink()
    assert opt("-p", "misbehave", text=text).err.splitlines()[1].startswith("<stdin>:1:1: note")


def test_a_long_line_is_cut_round_the_caret(opt):
    weights = '"' + "AB" * 100_000 + '"'
    errors = opt(text=f'"a.b"() {{w = {weights}, x = ?, y = {weights}}} : () -> ()').err
    _, line, caret = errors.splitlines()
    assert len(line) < 200
    assert line[:3] == line[-3:] == "..."
    assert "x = ?" in line[len(caret) - 6 : len(caret) + 2]


def test_remarks(opt):
    status, out, errors = opt("in.mlir", "-p", "misbehave{how=remark}")
    assert errors == ERROR.replace("error: needs 8 bytes (4 allowed)", "remark: left alone")
    assert opt("-p", "misbehave{how=remark}", "--no-remarks") == (status, out, "") == opt()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.mlir"], 1, "cannot read 'missing.mlir': No such file"),
        (["."], 1, "cannot read '.'"),
        (["-o", "missing/out.mlir"], 1, "cannot write 'missing/out.mlir'"),
        (["-p", "misbehave{how=nowhere}"], 1, "no such entry"),
        (["-p", "misbehave{how=xdsl}"], 1, "misbehave: cannot do that"),
        (["-p", "cse,dec"], 2, "did you mean 'dce'?\ncse,dec\n    ^\n"),
        (["-p"], 2, "expected one argument"),
        (["--mem-plna"], 2, "did you mean '--mem-plan'?"),
        (["--one-shot-bufferize"], 2, "run with mlir-opt"),
        (["--mem-plan=limt=1"], 2, "did you mean 'limit'?"),
        (["--verify-each=perhaps"], 2, "takes true or false"),
        (["--verify-diagnostics=some"], 2, "only-expected"),
        (["--mlir-print-ir-after=cse,dec"], 2, "did you mean 'dce'?"),
        (["--mlir-elide-elementsattrs-if-larger=-1"], 2, "whole number"),
        (["-p", "scf.for(cse)"], 1, "the input has no such op"),
        (["--split-input"], 2, "did you mean '--split-input-file'?"),
        (["in.mlir", "out.mlir"], 2, "there is one input"),
        (["--help", "confiqure"], 2, "did you mean 'configure'?"),
        (["-p", "misbehave{how=crash}"], 3, "internal error in 'misbehave': KeyError: 'oops'"),
    ],
)
def test_errors_without_a_position(opt, arguments, status, message):
    result = opt(*arguments)
    assert result[:2] == (status, "")
    assert result.err.startswith("memdialect-opt: error: ")
    assert message in result.err
    assert len(result.err.splitlines()) <= 3


@pytest.mark.parametrize(
    ("text", "pipeline", "message"),
    [
        (PROGRAM[:-12], "", "error: "),
        (b"ML\xefR\x0dMLIR22\0", "", "bytecode"),
        (PROGRAM.replace("-> i32", "-> i64"), "", "in.mlir:3:3: error: "),
        (PROGRAM, "mem-plna", "did you mean 'mem-plan'?"),
        (PROGRAM, "one-shot-bufferize", "run with mlir-opt"),
        (
            """
            !half = memref<4611686018427387904xi8>
            func.func private @use(!half, !half) attributes {mem.borrows}
            func.func @f() {
              %a = memref.alloc() : !half
              %b = memref.alloc() : !half
              call @use(%a, %b) : (!half, !half) -> ()
              return
            }""",
            "mem-plan",
            "63 bits",
        ),
        (PROGRAM, "mem-plan{entry=ff}", "ff"),
        (PROGRAM, "mem-plan{limit=64KiBB}", "64KiBB"),
        (PROGRAM, f"mem-plan{{limit={2**63}}}", str(2**63)),
        (
            "func.func @f() {\n%t = tensor.empty() : tensor<4xf32>\nreturn }",
            "mem-plan",
            "bufferize",
        ),
    ],
)
def test_bad_input(opt, text, pipeline, message):
    status, out, errors = opt("in.mlir", "-p", pipeline, text=text)
    assert status in (1, 2)
    assert out == ""
    assert message in errors
    assert len(errors) < 600


@pytest.mark.parametrize("source", ["in.mlir", "-"])
def test_the_limit_on_size(opt, monkeypatch, source):
    monkeypatch.setattr(reading, "MAX_INPUT_BYTES", len(PROGRAM))
    assert opt(source).status == 0
    assert "over the limit" in opt(source, text=PROGRAM + " ").err


def test_a_planned_buffer_keeps_its_name(opt):
    text = """
    func.func private @use(memref<4xf32>) attributes {mem.borrows}
    func.func @f() {
      %alloc_7 = memref.alloc() : memref<4xf32>
      call @use(%alloc_7) : (memref<4xf32>) -> ()
      return
    }"""
    assert "%alloc_7 = memref.view" in opt("-p", "mem-plan", text=text).out


def test_a_traceback_on_request(opt):
    assert 'raise KeyError("oops")' in opt("-p", "misbehave{how=crash}", "--traceback").err


def test_a_pass_that_breaks_the_program_is_blamed(opt):
    arguments = ["-p", "misbehave{how=corrupt}", "-p", "configure"]
    status, out, errors = opt(*arguments)
    assert (status, out) == (1, "")
    assert "--verify-each names it" in errors
    assert "a bug in 'misbehave'" in opt(*arguments, "--verify-each").err


def test_invalid_ir_passes_through_on_request(opt):
    text = PROGRAM.replace("-> i32", "-> i64")
    status, out, errors = opt("--disable-verify", "--verify-each", "--configure", text=text)
    assert (status, errors) == (0, "")
    assert "-> i64" in out
    assert "visited" in out


def test_a_nested_anchor_runs_on_inner_modules(opt):
    text = "module { module @a {} module @b {} }"
    lines = opt("-p", "builtin.module(builtin.module(configure))", text=text).out.splitlines()
    assert [line.split()[1] for line in lines if "visited" in line] == ["@a", "@b"]


def test_passes_as_flags_run_in_order(opt):
    arguments = ["--cse", "in.mlir", "-configure=effort=2 entry=a,b", "-p", "dce", "--configure"]
    status, _, errors = opt(*arguments, "--dump-pass-pipeline")
    assert status == 0
    assert errors == "builtin.module(cse,configure{entry=a,b effort=2},dce,configure)\n"


def test_a_switch_takes_a_value_and_the_last_wins(opt):
    arguments = ["-p", "misbehave{how=corrupt},configure", "--verify-each"]
    assert "--verify-each names it" in opt(*arguments, "--verify-each=false", "in.mlir").err
    assert opt("--mlir-print-op-generic=0") == opt() != opt("-mlir-print-op-generic=TRUE")


@pytest.mark.parametrize(
    ("arguments", "dumps"),
    [
        (["--mlir-print-ir-before-all"], ["Before cse", "Before configure"]),
        (["--mlir-print-ir-after=cse,dce"], ["After cse"]),
        (
            ["--mlir-print-ir-after", "configure", "--mlir-print-ir-before=configure"],
            ["Before configure", "After configure"],
        ),
        (["--mlir-print-ir-after-all", "--mlir-print-ir-after-change"], ["After configure"]),
    ],
)
def test_printing_around_passes(opt, arguments, dumps):
    errors = opt("--cse", "--configure", *arguments).err
    assert re.findall(r"IR Dump (.*) //-----", errors) == dumps
    assert errors.count("visited") == dumps.count("After configure")


@pytest.mark.parametrize(
    ("separator", "arguments"),
    [
        ("// =====", ["--split-input-file=// ====="]),
        ("CUT", ["--split-input-file=CUT", "--output-split-marker=// next"]),
        ("// -----// IR Dump After cse //----- //", ["--split-input-file"]),
    ],
)
def test_pieces_are_split_and_joined_as_mlir_opt_does(opt, separator, arguments):
    def outline(text):
        return re.findall(r"module|^// .*", text, re.MULTILINE)

    text = f"{PROGRAM}{separator}\n{PROGRAM}"
    status, out, _ = opt(*arguments, "in.mlir", text=text)
    assert (status, outline(out)) == (0, outline(mlir_opt(text, *arguments)))


def test_the_same_constants_are_elided_as_by_mlir_opt(opt):
    values = [
        "memref<2xi32> = dense<[1, 2]>",
        "memref<3xi32> = dense<[1, 2, 3]>",
        "memref<3xi32> = dense<[1, 1, 1]>",
        "memref<200xf16> = dense<1.5>",
        "memref<3xf16> = dense<[1.5, 1.5, 2.5]>",
        "memref<3xcomplex<f32>> = dense<(1.0, 2.0)>",
        'memref<3xi16> = dense<"0x0102">',
        'memref<3xi16> = dense<"0x010201020102">',
        'memref<3xi16> = dense<"0x010201020103">',
        "memref<3x4xi32> = sparse<[[0, 0], [1, 2]], [1, 5]>",
    ]
    text = "".join(f"memref.global @g{i} : {value}\n" for i, value in enumerate(values))
    flag = "--mlir-elide-elementsattrs-if-larger=2"
    assert mlir_opt(opt(flag, text=text).out) == mlir_opt(text, flag)


def test_only_expected_ignores_further_messages(opt):
    arguments = ["-p", "misbehave", "--verify-diagnostics=only-expected"]
    assert opt(*arguments) == (0, "", "")
    assert "was not produced" in opt(*arguments, text="// expected-note {{x}}\n" + PROGRAM).err


HOST_AND_DEVICE = """
module attributes {gpu.container_module} {
  func.func @host(%n: index) {
    %a = memref.alloc() : memref<4xf32>
    gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%a : memref<4xf32>)
    memref.dealloc %a : memref<4xf32>
    return
  }
  gpu.module @m {
    gpu.func @k(%o: memref<4xf32>) workgroup(%s: memref<4xf32, 3>) kernel {
      %t = gpu.thread_id x
      %v = memref.load %o[%t] : memref<4xf32>
      memref.store %v, %s[%t] : memref<4xf32, 3>
      gpu.barrier
      %w = memref.load %s[%t] : memref<4xf32, 3>
      memref.store %w, %o[%t] : memref<4xf32>
      gpu.return
    }
  }
  func.func private @last()
}
"""


@pytest.mark.parametrize(
    "pipelines",
    [
        ["builtin.module(gpu.module(mem-plan{target=cuda}))"],
        ["gpu.module(gpu.func(mem-plan{target=cuda shrink=true}))"],
        ["gpu.func(mem-plan{target=cuda})"],
        [
            "gpu.module(convert-memref-to-mem{target=cuda})",
            "gpu.module(mem-hoist,mem-assign-addresses,convert-mem-to-memref)",
        ],
    ],
)
def test_a_device_anchor_leaves_the_host_alone(opt, pipelines):
    def parts(text):
        return re.split(r"(?s)(  gpu\.module.*?\n  }\n)", text)

    text = HOST_AND_DEVICE
    first, _, last = parts(opt(text=text).out)
    for each in pipelines:
        text = opt("-p", each, text=text).out
        assert parts(text)[::2] == [first, last]
    assert "memref.view" in parts(text)[1]
    assert "mem." not in mlir_opt(text)


def test_a_device_anchor_cannot_change_a_launch(opt):
    text = """
    func.func @host(%n: index) {
      gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n)
      return
    }
    gpu.module @m {
      gpu.func @k() kernel { %c = arith.constant 1 : i32 gpu.return }
    }"""
    status, out, errors = opt("-p", "gpu.module(misbehave{how=erase})", text=text)
    assert (status, out) == (1, "")
    assert "<stdin>:3:7: error: this launch would have to change" in errors


@pytest.mark.parametrize(
    ("anchor", "runs"), [("llvm.func", True), ("dsp.routine", True), ("emitc.func", False)]
)
def test_any_function_is_an_anchor(opt, anchor, runs):
    text = 'llvm.func @f()\n"dsp.routine"() ({}) {sym_name = "g", function_type = () -> ()}'
    status, out, _ = opt("-p", f"builtin.module({anchor}(configure))", text=text + " : () -> ()")
    assert (status, "visited" in out) == (0, runs)


def test_no_other_op_is_an_anchor(opt):
    errors = opt("-p", "memref.global(cse)", text="memref.global @g : memref<f32>").err
    assert "1:1: error: cannot run passes on 'memref.global', which is not a function" in errors


def test_one_bad_piece_spares_the_others_and_the_output_file(opt):
    text = "// -----\n".join([PROGRAM, "nonsense\n", PROGRAM])
    status, out, errors = opt("--split-input-file", text=text)
    assert (status, out.count("func.func"), out.count("// -----")) == (1, 2, 2)
    assert errors.startswith("<stdin>:6:1: error: ")
    assert opt("--split-input-file", "-o", "in.mlir", text=text).status == 1
    assert Path("in.mlir").read_text() == text


@pytest.mark.parametrize(
    ("comments", "complaint"),
    [
        ("expected-error @+1 {{8 bytes (4}}", None),
        ("expected-error@below {{needs}}", None),
        ("expected-error-re @+1 {{needs {{[0-9]{1}}} bytes (}}", None),
        ("nothing", "unexpected error: needs 8 bytes"),
        ("expected-error {{needs}}", 'expected error "needs" was not produced'),
        ("expected-error @+1 {{9 bytes}}", 'expected error "9 bytes" was not produced'),
        ("expected-error @+1 {{needs . bytes}}", "was not produced"),
        ("expected-remark @+1 {{needs}}", 'expected remark "needs" was not produced'),
        ("expected-error @+1 {{needs}} more", "malformed expectation"),
        ("expected-error-re @+1 {{{{(}}}}", "invalid regular expression"),
    ],
)
def test_expected_errors(opt, comments, complaint):
    text = PROGRAM.replace("{\n", f"{{\n// expected-note @above {{{{this}}}}\n// {comments}\n")
    status, _, errors = opt("-p", "misbehave", "--verify-diagnostics", text=text)
    assert (status, errors) == (0, "") if complaint is None else status == 1 and complaint in errors


def test_remarks_and_notes_must_be_expected_too(opt):
    arguments = ["-p", "misbehave{how=remark}", "--verify-diagnostics"]
    errors = opt(*arguments).err
    assert "unexpected remark: left alone" in errors
    assert "unexpected note: in this function" in errors
    assert opt(*arguments, "--no-remarks").status == 0


def test_an_expected_error_does_not_empty_the_output_file(opt):
    text = "// expected-error @unknown {{no such entry}}\n" + PROGRAM
    arguments = ["-p", "misbehave{how=nowhere}", "--verify-diagnostics", "-o", "in.mlir"]
    assert opt(*arguments, text=text) == (0, "", "")
    assert Path("in.mlir").read_text() == text


def test_help(opt):
    status, out, _ = opt("--help")
    assert status == 0
    assert all(f"\n  {name}\n" in out for name in get_all_passes())
    assert "  configure\n      Takes options of every type.\n      Options: limit, entry," in out
    assert "Capacity of a | space." in out
    manual = opt("--help", "configure").out
    assert "And marks the module." in manual
    assert "  typed-storage=true|false\n      One element type a block. Default: false.\n" in manual
    assert "  arena=alloc|global\n" in manual
    assert "canonicalize" in opt("--help", "xdsl").out
    assert opt("--version").out.startswith("memdialect-opt 0.")


def test_every_flag_is_in_the_manual(opt):
    manual = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
    names = re.findall(r"--\w[\w-]+", re.split("\noptions:|\npasses:", opt("--help").out)[1])
    assert "--split-input-file" in names
    assert [name for name in names if f"`{name}`" not in manual] == []
