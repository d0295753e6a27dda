"""A transfer uses its buffers until its wait."""

from dataclasses import replace

import numpy as np
import pytest

from memdialect.analysis import effects as op_table
from memdialect.analysis.program import Program
from memdialect.targets import ALL, Behaviour, Target
from tests.accelerators.planning import parse, plan
from tests.accelerators.simulator import simulate

HEAD = """
!m = memref<8xi32>
!tags = memref<2xi32>
func.func private @send(!m, i32)
func.func private @sent(i32)
func.func private @enqueue(!m)
func.func private @flush()
func.func @f(%out: !m, %tag: !tags, %n: index, %c: i1, %id: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %c1000 = arith.constant 1000 : index
  %source = memref.alloc() : !m
"""
TARGET = Target(
    functions={
        "send": Behaviour(reads=(0,), starts=(0,), tag=(1,)),
        "sent": Behaviour(waits=(0,)),
        "enqueue": Behaviour(reads=(0,), starts=(0,), queue="uart"),
        "flush": Behaviour(drains="uart"),
    },
    ops={"my.send": Behaviour(reads=ALL, starts=ALL), "my.wait": Behaviour(waits=ALL)},
)


def start(index):
    return f"memref.dma_start %source[%c0], %out[%c0], %c8, %tag[{index}] : !m, !m, !tags\n"


def wait(index):
    return f"memref.dma_wait %tag[{index}], %c8 : !tags\n"


def double_buffered(end, epilogue):
    return f"""{start("%c0")}
    scf.for %i = %c1 to {end} step %c1 {{
      %now = arith.remui %i, %c2 : index
      %last = arith.subi %i, %c1 : index
      %before = arith.remui %last, %c2 : index
      {start("%now")} {wait("%before")}
    }}
    {epilogue}"""


def guarded_prefetch(end, limit):
    return f"""{start("%c0")}
    scf.for %i = %c0 to {end} step %c1 {{
      %next = arith.addi %i, %c1 : index
      %more = arith.cmpi ult, %next, {limit} : index
      %then = arith.remui %next, %c2 : index
      %now = arith.remui %i, %c2 : index
      scf.if %more {{ {start("%then")} }}
      {wait("%now")}
    }}"""


def while_loop(before, after):
    return f"""scf.while : () -> () {{ {before} scf.condition(%c) }} do {{ {after} scf.yield }}
    """


def token_round_a_while(after):
    return f"""%t0 = gpu.wait async
    %last = scf.while (%s = %t0) : (!gpu.async.token) -> !gpu.async.token {{
      scf.condition(%c) %s : !gpu.async.token
    }} do {{
    ^bb0(%t: !gpu.async.token):
      %u = gpu.memcpy async [{after}] %out, %source : !m, !m
      scf.yield %u : !gpu.async.token
    }}
    gpu.wait [%last]"""


def execute(token, what, *after):
    return f"""{token} = async.execute [{", ".join(after)}] {{
      memref.copy {what}, %out : !m to !m
      async.yield
    }}
    """


AWAIT = "async.await %t : !async.token"
SEND = "func.call @send(%source, %id) : (!m, i32) -> ()\n"
SENT = "func.call @sent(%id) : (i32) -> ()\n"
ENQUEUE = "scf.for %i = %c0 to %n step %c1 { func.call @enqueue(%source) : (!m) -> () }\n"
COPY = "%t0 = gpu.wait async\n %t = gpu.memcpy async [%t0] %out, %source : !m, !m\n"

FINISHED = {
    "plain": start("%c0") + wait("%c0"),
    "same unknown tag": start("%n") + wait("%n"),
    "both branches": f"{start('%c0')} scf.if %c {{ {wait('%c0')} }} else {{ {wait('%c0')} }}",
    "two under one tag": start("%c0") * 2 + wait("%c0") * 2,
    "in each iteration": f"scf.for %i = %c0 to %n step %c1 {{ {start('%i')} {wait('%i')} }}",
    "double buffered": double_buffered("%c8", wait("%c1")),
    "double buffered, long": double_buffered("%c1000", wait("%c1")),
    "guarded prefetch": guarded_prefetch("%c8", "%c8"),
    "guarded prefetch, long": guarded_prefetch("%c1000", "%c1000"),
    "affine": """
        affine.dma_start %source[0], %out[0], %tag[0], %c8 : !m, !m, !tags
        affine.for %i = 1 to 100 {
          affine.dma_start %source[0], %out[0], %tag[%i mod 2], %c8 : !m, !m, !tags
          affine.dma_wait %tag[(%i - 1) mod 2], %c8 : !tags
        }
        affine.dma_wait %tag[1], %c8 : !tags""",
    "async": execute("%t", "%source") + AWAIT,
    "async chain": execute("%u", "%source") + execute("%t", "%out", "%u") + AWAIT,
    "async group": f"""%g = async.create_group %n : !async.group
        scf.for %i = %c0 to %n step %c1 {{
          {execute("%t", "%source")}
          %rank = async.add_to_group %t, %g : !async.token
        }}
        async.await_all %g""",
    "gpu": COPY + "gpu.wait [%t]",
    "gpu token round a loop": """%t0 = gpu.wait async
        %last = scf.for %i = %c0 to %n step %c1 iter_args(%t = %t0) -> !gpu.async.token {
          %u = gpu.memcpy async [%t] %out, %source : !m, !m
          scf.yield %u : !gpu.async.token
        }
        gpu.wait [%last]""",
    "while": while_loop(start("%c0"), wait("%c0")) + wait("%c0"),
    "while, started before": start("%c0") + while_loop(wait("%c0"), start("%c0")),
    "gpu token round a while": token_round_a_while("%t"),
    "same condition": f"scf.if %c {{ {start('%c0')} }} scf.if %c {{ {wait('%c0')} }}",
    "declared tag": SEND + SENT,
    "declared queue": ENQUEUE + "func.call @flush() : () -> ()",
    "declared token": """%t = "my.send"(%source) : (!m) -> i32
        "my.wait"(%t) : (i32) -> ()""",
}
UNFINISHED = {
    "no wait": start("%c0"),
    "wait first": wait("%c0") + start("%c0"),
    "other tag": start("%c0") + wait("%c1"),
    "unknown tag": start("%c0") + wait("%n"),
    "one branch": f"{start('%c0')} scf.if %c {{ {wait('%c0')} }}",
    "other branch": f"scf.if %c {{ {start('%c0')} }} scf.if %c {{}} else {{ {wait('%c0')} }}",
    "condition of another iteration": f"""scf.for %i = %c0 to %n step %c1 {{
          %now = arith.cmpi ult, %i, %c2 : index
          scf.if %now {{ {wait("%c0")} }} scf.if %now {{ {start("%c0")} }}
        }}""",
    "loop may be empty": f"{start('%c0')} scf.for %i = %c0 to %n step %c1 {{ {wait('%c0')} }}",
    "two under one tag": start("%c0") * 2 + wait("%c0"),
    "many under one tag": f"scf.for %i = %c0 to %n step %c1 {{ {start('%c0')} }} {wait('%c0')}",
    "while ends before its wait": while_loop(start("%c0"), wait("%c0")),
    "while may not run its body": start("%c0") + while_loop("", wait("%c0")),
    "while starts many": while_loop("", start("%c0")) + wait("%c0"),
    "gpu, only the last token of a while": token_round_a_while("%t0"),
    "no epilogue": double_buffered("%c8", ""),
    "wrong epilogue": double_buffered("%c1000", wait("%c0")),
    "prefetch past the end": guarded_prefetch("%c8", "%c1000"),
    "prefetch that may go past the end": guarded_prefetch("%c1000", "%n"),
    "async": execute("%u", "%source") + execute("%t", "%out") + AWAIT,
    "gpu, earlier token": COPY + "gpu.wait [%t0]",
    "gpu, only the last token": """%t0 = gpu.wait async
        %last = scf.for %i = %c0 to %n step %c1 iter_args(%t = %t0) -> !gpu.async.token {
          %u = gpu.memcpy async [%t0] %out, %source : !m, !m
          scf.yield %u : !gpu.async.token
        }
        gpu.wait [%last]""",
    "declared tag": SEND,
    "declared queue": ENQUEUE,
}


def life_of_source(body):
    """The op in the function's block at which `%source` dies."""
    module = parse(f"{HEAD}{body}\n memref.store %id, %out[%c0] : !m\n return }}")
    program = Program(module, TARGET)
    memory = program.memory(program.functions[0])
    source = next(o for o in memory.aliases.all_origins if o.value.name_hint == "source")
    op = memory.liveness.flow.steps[memory.liveness.lifetime(source)[-1][1] - 1].op
    return program.functions[0].body.block.find_ancestor_op_in_block(op)


@pytest.mark.parametrize("name", FINISHED)
def test_lives_until_the_last_wait(name):
    assert life_of_source(FINISHED[name]).next_op.name == "memref.store"


@pytest.mark.parametrize("name", UNFINISHED)
def test_lives_to_the_end_without_a_certain_wait(name):
    assert life_of_source(UNFINISHED[name]).name == "func.return"


# While a row is on its way out, other buffers are made and used. %after can share with the rest.
STREAM = """
!row = memref<8xi32, 1>
func.func @main(%out: memref<4x8xi32>, %sums: memref<8xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c4 = arith.constant 4 : index
  %seven = arith.constant 7 : i32
  %tag = memref.alloca() : memref<1xi32>
  scf.for %i = %c0 to %c4 step %c1 {
    %n = arith.index_cast %i : index to i32
    %row = memref.alloc() : !row
    linalg.fill ins(%n : i32) outs(%row : !row)
    memref.dma_start %row[%c0], %out[%i, %c0], %c8, %tag[%c0] : !row, memref<4x8xi32>, memref<1xi32>
    %during = memref.alloc() : !row
    linalg.fill ins(%seven : i32) outs(%during : !row)
    %v = memref.load %during[%i] : !row
    memref.store %v, %sums[%i] : memref<8xi32>
    memref.dma_wait %tag[%c0], %c8 : memref<1xi32>
    %after = memref.alloc() : !row
    memref.store %v, %after[%i] : !row
    %w = memref.load %after[%i] : !row
    memref.store %w, %sums[%i] : memref<8xi32>
  }
  return
}"""


def rows_written(text):
    out = np.zeros((4, 8), np.int32)
    simulate(text, out, np.zeros(8, np.int32))
    return out[:, 0].tolist()


def test_planned_transfers_give_the_same_results():
    planned = plan(STREAM)
    assert "memref<64xi8, 1" in planned
    assert rows_written(planned) == rows_written(STREAM) == [0, 1, 2, 3]


def test_a_lifetime_that_ends_at_the_start_does_not(monkeypatch):
    rule = op_table._BUILT_IN["memref.dma_start"]
    monkeypatch.setitem(
        op_table._BUILT_IN, "memref.dma_start", lambda op: replace(rule(op), starts=())
    )
    assert rows_written(plan(STREAM)) == [7, 7, 7, 7]


BACKGROUND = {
    "async": (execute("%t", "%source"), AWAIT),
    "gpu": (COPY, "gpu.wait [%t]"),
    "kernel": (
        """%t0 = gpu.wait async
        %t = gpu.launch_func async [%t0] @device::@copy
          blocks in (%c1, %c1, %c1) threads in (%c8, %c1, %c1) args(%source : !m, %out : !m)""",
        "gpu.wait [%t]",
    ),
}


@pytest.mark.parametrize("name", BACKGROUND)
def test_work_in_the_background_keeps_its_buffers(name):
    begin, end = BACKGROUND[name]
    planned = plan(f"""
    !m = memref<8xi32>
    module attributes {{gpu.container_module}} {{
      gpu.module @device {{
        gpu.func @copy(%from: !m, %to: !m) kernel {{
          %i = gpu.thread_id x
          %v = memref.load %from[%i] : !m
          memref.store %v, %to[%i] : !m
          gpu.return
        }}
      }}
      func.func @main(%in: !m, %out: !m, %other: !m) {{
        %c1 = arith.constant 1 : index
        %c8 = arith.constant 8 : index
        %source = memref.alloc() : !m
        linalg.add ins(%in, %in : !m, !m) outs(%source : !m)
        {begin}
        %during = memref.alloc() : !m
        linalg.mul ins(%in, %in : !m, !m) outs(%during : !m)
        linalg.add ins(%during, %in : !m, !m) outs(%other : !m)
        {end}
        %after = memref.alloc() : !m
        linalg.mul ins(%in, %in : !m, !m) outs(%after : !m)
        linalg.add ins(%after, %other : !m, !m) outs(%other : !m)
        return
      }}
    }}""")
    assert "memref<64xi8>" in planned
    given, out, other = (np.arange(8, dtype=np.int32) for _ in range(3))
    simulate(planned, given, out, other)
    assert out.tolist() == (2 * given).tolist()
