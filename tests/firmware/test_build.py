"""`memdialect-build`: its objects are linked and run, and give the bytes of TFLite Micro."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

from memdialect.cli.build import main
from tests.firmware.applications import run_on_host, tflite_micro, write_application
from tests.firmware.cortex_m4 import SOFT_FLOAT, run_on_board, section_bytes
from tests.firmware.tflite_models import Graph, filter_network, residual_network
from tests.upstream import call, require

CMSIS_NN = Path(__file__).with_name("cmsis_nn")
PLAIN_KERNELS = [CMSIS_NN / "kernels.c", f"-I{CMSIS_NN}"]
HARD_FLOAT = ["-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
IMAGES = random.Random(0).randbytes(3 * 23 * 20 * 3)
FRAMES = random.Random(1).randbytes(2 * 32 * 16 * 2)
ACCUMULATE = """
!t = tensor<?x4xf32>
func.func @main(%x: !t, %sum: !t) -> !t {
  %0 = tosa.add %x, %sum : (!t, !t) -> !t
  return %0 : !t
}"""


@pytest.fixture(autouse=True)
def _tools(tmp_path, monkeypatch):
    for tool in ("mlir-opt-22", "clang-22"):
        require(tool)
    monkeypatch.chdir(tmp_path)


def build(*arguments):
    assert main([*map(str, arguments), "--quiet"]) == 0


def refusal(capsys, *arguments):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main([*map(str, arguments), "--quiet"]) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    return capsys.readouterr().err


def ram(name):
    return section_bytes(f"{name}.o", "bss", "data")


def test_a_model_runs_on_the_host_and_on_the_board(tmp_path):
    model = residual_network(tmp_path / "net.tflite")
    arena, expected = tflite_micro(model, IMAGES)
    assert len(set(expected)) > 50
    build(model)
    write_application(tmp_path, "net")
    assert run_on_host(tmp_path, ["main.c", "net.o"], IMAGES) == expected

    code = {}
    for optimize, abi, flags in (("speed", "soft", SOFT_FLOAT), ("size", "hard", HARD_FLOAT)):
        build(model, "--cpu", "cortex-m4", "--float-abi", abi, "--optimize", optimize)
        strict = [*flags, "-Wl,--fatal-warnings"]
        assert run_on_board(tmp_path, ["main.c", "net.o"], IMAGES, strict).outputs == expected
        code[optimize] = section_bytes("net.o", "text")
    assert code["size"] < code["speed"] / 1.5
    assert ram("net") < arena / 2


@pytest.mark.parametrize("limit", [[], ["--limit", "3500"], ["--limit", "1MiB"]])
def test_layers_become_calls_of_cmsis_nn(tmp_path, limit):
    model = residual_network(tmp_path / "net.tflite", seed=len(limit))
    build(model, "--kernels", "cmsis-nn", "--cpu", "cortex-m4", *limit)
    called = re.findall(r"U net_(layer\d)(_rows)?", call([require("llvm-nm-22"), "net.o"], ""))
    assert len({layer for layer, _ in called}) == 7
    assert any(rows for _, rows in called) == ("1MiB" not in limit)
    write_application(tmp_path, "net")
    sources = ["main.c", "net.o", "net_cmsis_nn.c", *PLAIN_KERNELS, "-Wall", "-Werror"]
    assert run_on_board(tmp_path, sources, IMAGES).outputs == tflite_micro(model, IMAGES)[1]


def test_a_library_that_wants_more_scratch_stops(tmp_path):
    build(filter_network(tmp_path / "net.tflite"), "--kernels", "cmsis-nn")
    write_application(tmp_path, "net")
    sources = ["main.c", "net.o", "net_cmsis_nn.c", *PLAIN_KERNELS]
    assert len(run_on_host(tmp_path, sources, FRAMES)) == len(FRAMES)
    with pytest.raises(AssertionError, match="exited with -"):
        run_on_host(tmp_path, sources, FRAMES, ["-DBYTES_PER_TAP=8"])


@pytest.mark.parametrize("flags", [[], ["--kernels", "cmsis-nn"], ["--limit", "1MiB"]])
def test_streams_never_exist_whole(tmp_path, flags):
    model = filter_network(tmp_path / "net.tflite")
    build(model, "--stream", "input0", "--stream", "output0", *flags)
    assert (ram("net") < 32 * 16 * 2) == ("1MiB" not in flags)
    assert "_ADDRESS" not in Path("net.h").read_text()
    Path("main.c").write_text("""
        #include "board.h"
        #include "net.h"
        static const int shape[] = MEMDIALECT_NET_INPUT0_SHAPE;
        static size_t taken, given;
        static void expect(size_t *next, size_t first, size_t count) {
          if (first != *next) __builtin_trap();
          *next = (first + count) % shape[1];
        }
        void net_input0_rows(int8_t *rows, size_t first, size_t count) {
          expect(&taken, first, count);
          receive(rows, count * shape[2] * shape[3]);
        }
        void net_output0_rows(const int8_t *rows, size_t first, size_t count) {
          expect(&given, first, count);
          send(rows, count * shape[2] * shape[3]);
        }
        int main(void) { net(); net(); }""")
    kernels = ["net_cmsis_nn.c", *PLAIN_KERNELS] if "cmsis-nn" in flags else []
    outputs = run_on_host(tmp_path, ["main.c", "net.o", *kernels], FRAMES)
    assert outputs == tflite_micro(model, FRAMES)[1]


def test_models_share_an_arena_and_builds_link_together(tmp_path):
    models = [filter_network(tmp_path / f"{name}.tflite", n) for n, name in enumerate("abc")]
    build(models[0], f"second={models[1]}", "--name", "both", "--limit", "1MiB")
    build(models[2], "--limit", "1MiB")
    assert ram("both") == ram("c")
    write_application(tmp_path, "both", "c")
    frame = FRAMES[: len(FRAMES) // 2]
    expected = b"".join(tflite_micro(model, frame)[1] for model in models)
    assert run_on_host(tmp_path, ["main.c", "both.o", "c.o"], 3 * frame) == expected


def test_a_filter_is_not_rearranged_in_ram(tmp_path):
    net = Graph()
    x = net.activation([1, 2, 3, 32])
    model = net.write(tmp_path / "up.tflite", [x], [net.transposed_conv(x, 32, 3, stride=2)])
    build(model)
    assert ram("up") < 32 * 3 * 3 * 32 / 2
    write_application(tmp_path, "up")
    inputs = IMAGES[: 2 * 3 * 32]
    assert run_on_host(tmp_path, ["main.c", "up.o"], inputs) == tflite_micro(model, inputs)[1]


def test_text_with_an_open_batch_and_state(tmp_path):
    Path("total.mlir").write_bytes(b"\xef\xbb\xbf" + ACCUMULATE.replace("\n", "\r\n").encode())
    build("total.mlir", "--state", "output0=input1")
    Path("main.c").write_text("""
        #include "board.h"
        #include "total.h"
        int main(void) {
          while (receive(MEMDIALECT_TOTAL_INPUT0_ADDRESS, MEMDIALECT_TOTAL_INPUT0_SIZE))
            total();
          send(MEMDIALECT_TOTAL_OUTPUT0_ADDRESS, 4 * sizeof(MEMDIALECT_TOTAL_OUTPUT0_TYPE));
        }""")
    rows = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert run_on_host(tmp_path, ["main.c", "total.o"], rows.tobytes()) == rows.sum(0).tobytes()


def test_the_report_quotes_this_build_and_not_an_earlier_one():
    Path("total.mlir").write_text(ACCUMULATE)
    Path("total.bufferized.mlir").write_text("// stale\n" * 100)
    build("total.mlir")
    page = Path("total.html").read_text()
    assert "func.func @total(" in page
    assert "// stale" not in page


def test_the_header_gives_the_quantization(tmp_path):
    net = Graph()
    x = net.tensor([1, 6], [0.1], -7)
    build(net.write(tmp_path / "tiny.tflite", [x], [net.dense(x, 2)]))
    Path("main.cpp").write_text("""
        #include "tiny.h"
        constexpr int shape[MEMDIALECT_TINY_INPUT0_RANK] = MEMDIALECT_TINY_INPUT0_SHAPE;
        static_assert(shape[0] == 1 && shape[1] == 6);
        static_assert(MEMDIALECT_TINY_INPUT0_SCALE == 0.1f);
        static_assert(1-MEMDIALECT_TINY_INPUT0_ZERO_POINT == 8);""")
    call([require("clang-22"), "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", "main.cpp"], "")


def with_op(path, name, state=False, **options):
    net = Graph()
    x = net.activation([1, 4])
    operands = [x, net.activation([1, 4], isVariable=True)] if state else [x]
    return net.write(path, [x], [net.op(name, operands, net.activation([1, 4]), **options)])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("CUSTOM", {"custom": "SignalWindow"}, "the custom op SignalWindow"),
        ("SVDF", {"state": True}, "SVDF, whose state"),
        ("READ_VARIABLE", {}, "resource variables"),
    ],
)
def test_an_op_that_cannot_be_built_is_named(tmp_path, capsys, name, options, message):
    assert message in refusal(capsys, with_op(tmp_path / "m.tflite", name, **options))


def test_mistakes_leave_earlier_outputs_as_they_were(tmp_path, capsys, monkeypatch):
    Path("total.mlir").write_text(ACCUMULATE)
    Path("left.mlir").write_text('func.func @f() { "tfl.if"() : () -> () \n return }')
    Path("typo.mlir").write_text(ACCUMULATE.replace("%sum :", "%su :"))
    Path("cut.tflite").write_bytes(filter_network(tmp_path / "cut.tflite").read_bytes()[:200])
    Path("wide.mlir").write_text(ACCUMULATE, encoding="utf-16")
    build("total.mlir")
    assert "is in UTF-16" in refusal(capsys, "wide.mlir")
    assert "limit=32" in refusal(capsys, "total.mlir", "--limit", "8")
    assert "tfl.if, which has no TOSA form" in refusal(capsys, "left.mlir", "--name", "total")
    assert "typo.mlir:4:" in refusal(capsys, "typo.mlir", "--name", "total")
    assert "damaged or cut short" in refusal(capsys, "cut.tflite", "--name", "total")
    assert "cannot read 'none.tflite'" in refusal(capsys, "none.tflite")
    assert "cannot name a function" in refusal(capsys, "total.mlir", "--name", "main")
    assert "cortex-m9" in refusal(capsys, "total.mlir", "--cpu", "cortex-m9")
    assert "no floating-point unit" in refusal(
        capsys, "total.mlir", "--cpu", "cortex-m0", "--float-abi", "hard"
    )
    assert "has no output1" in refusal(capsys, "total.mlir", "--stream", "output1")
    assert "no layer" in refusal(capsys, "total.mlir", "--kernels", "cmsis-nn")
    assert "cannot write" in refusal(capsys, "total.mlir", "-o", "total.h")
    monkeypatch.setenv("PATH", "")
    assert "apt-get install mlir-22-tools" in refusal(capsys, "total.mlir")
