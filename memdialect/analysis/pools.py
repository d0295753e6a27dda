"""The pools of a module, and which of them each storage may be in."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, fields, replace
from typing import Any, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation

from memdialect.analysis.call_graph import Function
from memdialect.diagnostics import PlanError
from memdialect.dialect import AllocOp, PoolOp, space_name
from memdialect.dialect.attributes import PROCESSOR
from memdialect.ir.attributes import elements, text
from memdialect.ir.ops import fresh_symbol
from memdialect.support.suggestions import hint_for
from memdialect.targets import Pool, Target
from memdialect.targets.target import WORKGROUP_SPACES

_IN_SYNTAX = ("name", "space", "capacity", "alignment", "base")
_BYTES_PER_ACCESS = 4


def describe_space(space: str) -> str:
    return f"memory space '{space}'" if space else "the default memory space"


def _attribute(value: object) -> Attribute:
    if isinstance(value, tuple):
        return ArrayAttr(map(_attribute, cast(tuple[object, ...], value)))
    if isinstance(value, int):
        return IntegerAttr(value, i1 if isinstance(value, bool) else i64)
    return FloatAttr(value, f64) if isinstance(value, float) else StringAttr(str(value))


def _python_value(attribute: Attribute) -> object:
    if isinstance(attribute, IntegerAttr):
        number = attribute.value.data
        return bool(number) if cast(IntegerAttr, attribute).type == i1 else number
    if isinstance(attribute, FloatAttr):
        return attribute.value.data
    if isinstance(attribute, UnitAttr):
        return True
    if (string := text(attribute)) is not None:
        return string
    return tuple(map(_python_value, elements(attribute)))


def pool_op(pool: Pool) -> PoolOp:
    space: Attribute | None = None
    if pool.space:
        space = (
            IntegerAttr(int(pool.space), i64) if pool.space.isdecimal() else StringAttr(pool.space)
        )
    extra = {
        key.name: _attribute(getattr(pool, key.name))
        for key in fields(Pool)
        if key.name not in _IN_SYNTAX and getattr(pool, key.name) != key.default
    }
    alignment = pool.alignment if pool.alignment > 1 else None
    return PoolOp(pool.name, space, pool.capacity, alignment, pool.base, extra)


def _pool(op: PoolOp) -> Pool:
    keys = {key.name: key for key in fields(Pool) if key.name not in _IN_SYNTAX}
    given: dict[str, Any] = {}
    for name, attribute in op.attributes.items():
        if name not in keys and "." not in name:
            raise PlanError(op, f"a pool has no '{name}'{hint_for(name, list(keys))}")
        if name in keys:
            given[name] = _python_value(attribute)
            default = keys[name].default
            if default not in (MISSING, None) and type(given[name]) is not type(default):
                raise PlanError(op, f"the pool's '{name}' has the wrong type")
    given |= {
        name: _python_value(op.properties[name]) for name in _IN_SYNTAX[2:] if name in op.properties
    }
    try:
        return Pool(op.pool_name.data, space_name(op.space), **given)
    except PlanError as error:
        raise PlanError(op, error.message) from None
    except (TypeError, ValueError):
        raise PlanError(op, "a value in the pool's dictionary has the wrong type") from None


class Pools:
    """The pools that the module and the target declare, and a default for each space with none."""

    def __init__(self, module: ModuleOp, target: Target) -> None:
        self._target = target
        self.ops: dict[str, PoolOp] = {}
        self.by_name: dict[str, Pool] = {}
        for op in module.ops:
            if isinstance(op, PoolOp):
                if op.pool_name.data in self.ops:
                    raise PlanError(op, f"there is already a pool @{op.pool_name.data}")
                self.ops[op.pool_name.data] = op
                self.by_name[op.pool_name.data] = _pool(op)
        for pool in target.pools:
            self.by_name.setdefault(pool.name, pool)

    def one_of_each_space(self) -> dict[str, Pool]:
        """A writable pool of each memory space. Those of a space must agree on their kind."""
        found: dict[str, Pool] = {}
        for pool in (pool for pool in self.by_name.values() if not pool.read_only):
            first = found.setdefault(pool.space, pool)
            for key in ("partitions", "flat", "workgroup", "private"):
                if getattr(pool, key) != getattr(first, key):
                    raise PlanError(
                        self.ops.get(pool.name),
                        f"pools @{first.name} and @{pool.name} are in one space, "
                        f"so they must agree on '{key}'",
                    )
        return found

    def named(self, name: str, user: Operation) -> Pool:
        if name not in self.by_name:
            raise PlanError(user, f"unknown pool '{name}'{hint_for(name, list(self.by_name))}")
        return self.by_name[name]

    def in_space(self, space: str) -> list[Pool]:
        """The writable pools of a memory space, in the order declared."""
        found = [p for p in self.by_name.values() if p.space == space and not p.read_only]
        if not found:
            wanted = f"space_{re.sub(r'[^0-9A-Za-z]+', '_', space)}" if space else "default"
            pool = Pool(name := fresh_symbol(wanted, self.by_name), space)
            for other in self.by_name.values():
                # It is the same memory, spelt another way.
                if other.workgroup and space in WORKGROUP_SPACES:
                    pool = replace(other, name=name, space=space)
            found.append(self.by_name.setdefault(name, pool))
        return found

    def can_access(self, function: Function, pool: Pool) -> bool:
        processor = text(function.op.attributes.get(PROCESSOR)) or self._target.name
        return not pool.targets or processor in pool.targets

    def candidates(self, storage: AllocOp, users: Sequence[Function]) -> list[Pool]:
        """
        The pools that `storage` may go in, best first. Once it is placed, that is its one pool.
        `users` are its own function, and then those that it is passed to.
        """
        space = space_name(storage.space)
        everywhere = self.in_space(space)
        listed = [self.named(name, storage) for name in storage.pool_names] or everywhere
        usable = [p for p in listed if p in everywhere and not self._user_without_access(users, p)]
        if not usable:
            reasons = "; ".join(f"@{p.name} {self._unusable(p, space, users)}" for p in listed)
            raise PlanError(storage, f"no pool can hold this buffer: {reasons}")
        if users[0].is_recursive:
            # Each level needs its own copy, which a fixed address cannot give.
            return [pool for pool in usable if not pool.is_fixed] or usable
        return usable

    def _user_without_access(self, users: Sequence[Function], pool: Pool) -> Function | None:
        if not pool.targets:
            return None
        return next((f for f in users if not self.can_access(f, pool)), None)

    def _unusable(self, pool: Pool, space: str, users: Sequence[Function]) -> str:
        if pool.read_only:
            return "is read-only"
        if pool.space != space or (user := self._user_without_access(users, pool)) is None:
            return f"is not in {describe_space(space)}"
        return f"is reached only by {', '.join(pool.targets)}, and @{user.name} runs elsewhere"


def needs_static_sizes(pool: Pool) -> bool:
    """Whether a pool can hold only storage whose size and offset are constants."""
    is_divided = pool.bank_size is not None or bool(pool.reserved)
    return is_divided or pool.padding > 1 or pool.lowered_as != "views" or not pool.flat


def access_cost(pool: Pool) -> float | None:
    """The cycles for each byte that is accessed, if the pool states its speed."""
    bandwidths = (pool.read_bandwidth, None if pool.read_only else pool.write_bandwidth)
    transfers = [1 / each for each in bandwidths if each]
    latency = pool.read_latency if pool.read_only else (pool.read_latency + pool.write_latency) / 2
    return sum(transfers) / max(1, len(transfers)) + latency / _BYTES_PER_ACCESS or None
