"""`mem-plan` is the pipeline that it prints."""

import gc
import re
import weakref
from pathlib import Path

import pytest

from memdialect.analysis.liveness.liveness import Liveness
from memdialect.cli.opt import main
from memdialect.cli.pipeline import option_fields
from memdialect.syntax import create_context, parse_module
from memdialect.transforms.assign_addresses import AssignAddressesPass
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.plan import STAGES, PlanPass
from tests.planning.shorthand import program

EXAMPLES = Path(__file__).parents[2] / "examples"
MLP, ATTENTION, GPU, TRAINIUM = (
    (EXAMPLES / f"{name}.mlir").read_text()
    for name in ("mlp", "attention", "gpu_matmul", "trainium")
)
WIDE = (EXAMPLES.parent / "tests/filecheck/transforms/mem-shrink-recompute.mlir").read_text()
CONVOLUTION = """
func.func @conv(%x: memref<1x10x10x8xf32>, %w: memref<3x3x8x4xf32>, %y: memref<1x8x8x4xf32>) {
  linalg.conv_2d_nhwc_hwcf ins(%x, %w : memref<1x10x10x8xf32>, memref<3x3x8x4xf32>)
    outs(%y : memref<1x8x8x4xf32>)
  return
}"""
MIXED = program("""
memref.global "private" constant @table : $T = dense<3>
func.func private @look($T)
func.func @make(%in: $T) -> $T {
  constants
  new a
  mix in a
  func.call @look(%a) : ($T) -> ()
  scf.parallel (%i) = (%c0) to (%c3) step (%c1) {
    new t
    mix a t
    show t
  }
  new b
  %table = memref.get_global @table : $T
  mix table b
  new r
  mix b r
  return %r : $T
}""")

# Each gives other text than the same program does without its first option.
CASES = [
    ("target=trainium", TRAINIUM),
    ("assume-borrowed=true", MIXED),
    ("new-barriers=false target=sm.toml", GPU),
    ("limit=32KiB shrink=true", MLP),
    ("typed-storage=true", MIXED),
    ("arena=global", MLP),
    ("arena=argument", MLP),
    ("algorithm=bump", MLP),
    ("parallel=slices", MIXED),
    ("entry=make", MIXED + MLP),
    ("out-params=true", MIXED),
    ("workspace-io=true arena=global", MLP),
    ('state="output0=in" workspace-io=true arena=global', MIXED),
    ("prefix=net arena=global", MLP),
    ('constants="rom, v2.bin"', MIXED),
    ("shrink=true", ATTENTION),
    ("recompute=2 shrink=true", WIDE),
    ("dispatch=true", CONVOLUTION),
    ("limit=4KiB dispatch=true", CONVOLUTION),
]
SAME_TEXT = [("effort=3", ATTENTION), ("report=plan.json,plan.txt", MIXED)]


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    """Gives what the command prints, and the files that it writes."""
    monkeypatch.chdir(tmp_path)
    Path("sm.toml").write_text('format = 1\nname = "sm"\n')

    def run(text, pipeline, *flags, status=0):
        Path("in.mlir").write_text(text)
        assert main(["in.mlir", "--no-remarks", f"--pass-pipeline={pipeline}", *flags]) == status
        out, err = capsys.readouterr()
        written = [path for path in Path().iterdir() if path.name not in ("in.mlir", "sm.toml")]
        files = {path.name: path.read_bytes() for path in written}
        for path in written:
            path.unlink()
        return out, err, files

    return run


def test_every_option_has_a_case():
    named = {options.partition("=")[0] for options, _ in CASES + SAME_TEXT}
    # `lower=false` only leaves out the last pass, and `trade-off` adds other plans to the report.
    assert named | {"lower", "trade-off"} == set(option_fields(PlanPass))


@pytest.mark.parametrize(
    ("options", "text"), CASES + SAME_TEXT, ids=[options for options, _ in CASES + SAME_TEXT]
)
def test_the_printed_pipeline_gives_the_same_result(opt, options, text):
    planned, printed, files = opt(text, f"mem-plan{{{options}}}", "--dump-pass-pipeline")
    assert re.fullmatch(r"builtin\.module\(.*,convert-mem-to-memref(\{.*\})?\)\n", printed)
    assert "mem-plan" not in printed
    again, reprinted, same_files = opt(text, printed, "--dump-pass-pipeline")
    assert (again, reprinted, same_files.keys()) == (planned, printed, files.keys())
    assert all(same_files[name] == files[name] for name in files if name.endswith(".bin"))
    if (options, text) in CASES:
        others = re.sub(r'^[\w-]+=("[^"]*"|\S*)', "", options)
        assert opt(text, f"mem-plan{{{others}}}")[0] != planned


def test_the_printed_pipeline_writes_the_same_report(opt):
    _, printed, files = opt(MLP, "mem-plan{report=plan.json}", "--dump-pass-pipeline")
    assert opt(MLP, printed)[2] == files


def test_passes_run_in_the_order_of_the_manual(opt):
    options = "dispatch=true shrink=true constants=rom.bin report=plan.txt"
    printed = opt(ATTENTION, f"mem-plan{{{options}}}", "--dump-pass-pipeline")[1]
    names = re.sub(r"\{.*?\}", "", printed).removeprefix("builtin.module(").rstrip(")\n")
    assert names.split(",") == [stage.name for stage in STAGES]


def test_printing_and_timing_see_inside(opt):
    _, err, _ = opt(MLP, "mem-plan", "--mlir-print-ir-after-all", "--mlir-timing")
    dumps = dict(re.findall(r"IR Dump After (\S+) //----- //\n(.*?)\n\n", err, re.DOTALL))
    assert "mem.alloc" in dumps["mem-hoist"]
    assert " at " not in dumps["mem-hoist"]
    assert " at 0" in dumps["mem-assign-addresses"]
    assert re.search(r"%\)  mem-plan\n.*%\)    convert-memref-to-mem\n", err)


def test_verify_each_names_the_inner_pass(opt, monkeypatch):
    def misbehave(self, manager):
        manager.analyses.program.functions[0].body.block.last_op.detach()

    monkeypatch.setattr(AssignAddressesPass, "run", misbehave)
    err = opt(MLP, "mem-plan", "--verify-each", status=1)[1]
    assert "this is a bug in 'mem-assign-addresses'" in err


def test_the_final_verification_does_not_trust_cached_analyses(opt, monkeypatch):
    run, lifetime = AssignAddressesPass.run, Liveness.lifetime

    def with_wrong_lifetimes(self, manager):
        program = manager.analyses.program
        for liveness in (program.memory(function).liveness for function in program.functions):
            liveness.lifetime = lambda origin, own=liveness: tuple(
                (start, start + 1) for start, _ in lifetime(own, origin)
            )
        return run(self, manager)

    monkeypatch.setattr(AssignAddressesPass, "run", with_wrong_lifetimes)
    assert "are live together, but share bytes" in opt(MLP, "mem-plan", status=1)[1]


def test_passes_that_change_nothing_share_one_analysis(opt, monkeypatch):
    made, create = [], Liveness.__init__
    monkeypatch.setattr(Liveness, "__init__", lambda *args: made.append(create(*args)))
    imported = opt(MLP, "convert-memref-to-mem")[0]
    made.clear()
    opt(imported, "mem-verify-limits,mem-insert-barriers,mem-report{report=plan.txt}")
    assert len(made) == 1


@pytest.mark.parametrize("text", [ATTENTION, MIXED], ids=["attention", "calls"])
def test_invalidated_analyses_do_not_wait_for_the_garbage_collector(monkeypatch, text):
    made, create = [], Liveness.__init__

    def record(self, *args):
        create(self, *args)
        made.append(weakref.ref(self))

    monkeypatch.setattr(Liveness, "__init__", record)
    ctx = create_context()
    module = parse_module(ctx, text)
    gc.disable()
    try:
        manager = PassManager(ctx, module)
        manager.run([PlanPass()])
        manager.analyses.invalidate()
        assert made
        assert not any(each() for each in made)
    finally:
        gc.enable()


def test_a_failed_plan_writes_its_report_and_no_constants(opt):
    options = "limit=16 assume-borrowed=true constants=rom.bin report=plan.txt"
    assert list(opt(MIXED, f"mem-plan{{{options}}}", status=1)[2]) == ["plan.txt"]
