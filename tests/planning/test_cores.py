"""A scratchpad that several cores share, which meet at barriers or in code that cannot be seen."""

import re

import pytest

from tests.planning.harness import apply, arenas, plan
from tests.planning.shorthand import fault

S = 'memref<16xf32, "tcdm">'
SYNC = '"soc.sync"() : () -> ()'


@pytest.fixture
def target(tmp_path):
    def write(pool=""):
        path = tmp_path / "soc.toml"
        pool = f'[pools.tcdm]\nspace = "tcdm"\n{pool}'
        path.write_text(f'format = 1\n{pool}\n[ops."soc.sync"]\nbarrier = true\n')
        return f'target="{path}"'

    return write


def kernel(*lines):
    body = "\n".join(lines)
    return f"func.func @kernel(%c: i1, %x: memref<16xf32>) {{\n{body}\nreturn\n}}"


def new(name):
    return f"%{name} = memref.alloc() : {S}"


def use(name):
    return f"""memref.copy %x, %{name} : memref<16xf32> to {S}
    memref.copy %{name}, %x : {S} to memref<16xf32>"""


def free(name):
    return f"memref.dealloc %{name} : {S}"


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("options", ["", "shrink=true", "assume-borrowed=true"])
def test_what_one_core_computes_for_another_stays(target, is_declared, options):
    planned = plan(fault("two_cores"), f"{target() if is_declared else ''} {options}".strip())
    assert re.findall(r"memref.copy|linalg.exp", planned) == [*["memref.copy"] * 2, "linalg.exp"]
    assert arenas(planned) == [128]


def test_a_private_pool_is_planned_as_for_one_core(target):
    text = kernel(new("a"), new("b"), use("a"), use("b"), SYNC)
    assert [arenas(plan(text, target(p))) for p in ("", "private = true")] == [[128], [64]]


def test_their_own_allocs_and_deallocs_let_buffers_share():
    apart = kernel(new("a"), use("a"), free("a"), SYNC, new("b"), use("b"), free("b"))
    together = kernel(new("a"), use("a"), new("b"), SYNC, free("a"), use("b"), free("b"))
    assert [arenas(plan(text)) for text in (apart, together)] == [[64], [128]]


def test_a_barrier_that_all_cores_pass_parts_buffers(target):
    text = kernel(new("a"), new("b"), use("a"), SYNC, use("b"), SYNC)
    assert [arenas(plan(text, options)) for options in ("", target())] == [[128], [64]]


def test_a_barrier_under_a_condition_spoils_the_pairing_of_all(target):
    text = kernel(new("a"), new("b"), f"scf.if %c {{ {SYNC} }}", use("a"), SYNC, use("b"), SYNC)
    assert arenas(plan(text, target())) == [128]


def test_the_callees_of_such_a_function_do_not_reuse_each_others_bytes():
    helpers = [
        f"func.func private @{name}(%x: memref<16xf32>) {{ {new('t')} {use('t')} return }}"
        for name in "fg"
    ]
    calls = [f"scf.if %c {{ func.call @{name}(%x) : (memref<16xf32>) -> () }}" for name in "fg"]
    assert arenas(plan("\n".join(helpers) + kernel(*calls))) == [64]
    assert arenas(plan("\n".join(helpers) + kernel(*calls, SYNC))) == [128]


def test_a_remark_names_the_op_and_the_cure():
    remarks = apply(fault("two_cores"), "mem-plan").remarks
    assert len(remarks) == 2
    assert all("'soc.sync'" in remark and "private" in remark for remark in remarks)


@pytest.mark.parametrize(
    ("body", "is_planned"),
    [
        ((use("a"), SYNC, use("a")), False),
        ((use("a"), SYNC, use("a"), SYNC), True),
        ((SYNC, use("a"), SYNC, use("a")), True),
    ],
    ids=["no barrier", "a barrier last", "a barrier first"],
)
def test_iterations_that_free_nothing_share_bytes_only_across_a_barrier(target, body, is_planned):
    planned = apply(
        kernel("affine.for %i = 0 to 4 {", new("a"), *body, "}"), f"mem-plan{{{target()}}}"
    )
    assert arenas(planned.text) == [64] * is_planned
    assert any("another core may still be" in each for each in planned.remarks) != is_planned
