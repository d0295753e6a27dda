"""The modules that the anchors of a pipeline select, as in `gpu.module(cse)`."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.diagnostics import PlanError
from memdialect.dialect import PoolOp
from memdialect.dialect.attributes import LOWERED_DYNAMIC_SHARED
from memdialect.ir.attributes import text
from memdialect.ir.gpu import LAUNCH_FUNC
from memdialect.ir.inherent import symbol_name
from memdialect.ir.ops import is_function, nested_ops, op_name, parent_of
from memdialect.syntax.verbatim import RESOURCES

MODULE, GPU_MODULE = "builtin.module", "gpu.module"
EVERYTHING = ("any", "func.func")
"""These stand for the module around them, whatever it holds."""


def anchored_modules(
    root: ModuleOp, anchors: Sequence[str]
) -> list[AbstractContextManager[ModuleOp]]:
    """Each module to run a pass on. A function as an anchor stands for the module around it."""
    scopes: list[Operation] = [root]
    for anchor in anchors:
        found = {scope: _children(scope, anchor) for scope in scopes}
        if anchor in (MODULE, GPU_MODULE):
            scopes = [op for ops in found.values() for op in ops]
            continue
        if other := next((op for ops in found.values() for op in ops if not is_function(op)), None):
            raise PlanError(other, f"cannot run passes on '{anchor}', which is not a function")
        scopes = [scope for scope, ops in found.items() if ops]
        if not scopes and not anchor.endswith("func"):
            raise PlanError(None, f"cannot run passes on '{anchor}': the input has no such op")
    devices: dict[Operation, list[Operation]] = {}
    for scope in scopes:
        if not isinstance(scope, ModuleOp):
            devices.setdefault(parent_of(scope), []).append(scope)
    return [
        *(nullcontext(scope) for scope in scopes if isinstance(scope, ModuleOp)),
        *(_without_host(root, host, modules) for host, modules in devices.items()),
    ]


def _children(scope: Operation, name: str) -> list[Operation]:
    return [op for op in scope.regions[0].ops if op_name(op) == name]


@contextmanager
def _without_host(
    root: ModuleOp, host: Operation, devices: Sequence[Operation]
) -> Generator[ModuleOp]:
    """
    A module of only `devices`, with the host's pools and attributes. What a pass adds to those, for
    the passes after it, is kept in each `gpu.module`.
    """
    inherited = {pool.pool_name.data: pool for pool in _pools(host)}
    pools = {name: pool.clone() for name, pool in inherited.items()}
    attributes = {k: v for k, v in root.attributes.items() if k == RESOURCES} | host.attributes
    interfaces = _interfaces(devices)
    places = [ModuleOp([]) for _ in devices]
    for device, place in zip(devices, places, strict=True):
        for pool in _pools(device):
            pools[pool.pool_name.data] = pool
            pool.detach()
        attributes |= {key: device.attributes.pop(key) for key in _state_of(device)}
        Rewriter.insert_op(place, InsertPoint.before(device))
        device.detach()

    module = ModuleOp([*pools.values(), *devices], attributes)
    module.location = host.location
    yield module

    devices = _children(module, GPU_MODULE)
    added = [
        pool
        for pool in _pools(module)
        if not pool.is_structurally_equivalent(inherited.get(pool.pool_name.data, module))
    ]
    state = {k: v for k, v in _state_of(module).items() if host.attributes.get(k) != v}
    for op in [op for op in module.ops if not isinstance(op, PoolOp)]:
        op.detach()
        is_device = op_name(op) == GPU_MODULE
        Rewriter.insert_op(op, InsertPoint.before(places[devices.index(op) if is_device else 0]))
    for device, place in zip(devices, places, strict=True):
        start = InsertPoint.at_start(device.regions[0].block)
        Rewriter.insert_op([pool.clone() for pool in added], start)
        device.attributes |= state
        Rewriter.erase_op(place)
    _check_launches(host, interfaces, _interfaces(devices))


def _pools(module: Operation) -> list[PoolOp]:
    return [op for op in module.regions[0].ops if isinstance(op, PoolOp)]


def _state_of(module: Operation) -> dict[str, Attribute]:
    return {key: value for key, value in module.attributes.items() if key.startswith("mem.")}


def _interfaces(devices: Sequence[Operation]) -> dict[str, object]:
    """What a launch relies on, by the name that it gives its kernel."""
    found: dict[str, object] = {}
    for device in devices:
        for op in filter(is_function, device.regions[0].ops):
            type_ = op.get_attr_or_prop("function_type")
            dynamic = op.attributes.get(LOWERED_DYNAMIC_SHARED)
            found[f"{symbol_name(device)}.{symbol_name(op)}"] = type_, dynamic
    return found


def _check_launches(host: Operation, before: dict[str, object], after: dict[str, object]) -> None:
    for op in nested_ops(host):
        kernel = text(op.get_attr_or_prop("kernel")) if op_name(op) == LAUNCH_FUNC else None
        if kernel in before and before[kernel] != after.get(kernel):
            raise PlanError(
                op,
                f"this launch would have to change with its kernel, but '{GPU_MODULE}(...)' "
                f"leaves the host alone; run the passes on '{MODULE}'",
            )
