"""All that a predicate or an implementation is told, and all that it may ask for."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TypeVar, cast

from xdsl.ir import Attribute, SSAValue

from memdialect.analysis.concurrency.execution import Kernel
from memdialect.analysis.sizes.ranges import Range
from memdialect.dialect import space_name
from memdialect.dispatch.attempt import Build, Cached, VariantAttempt
from memdialect.dispatch.builder import CodeBuilder
from memdialect.dispatch.memory import Initializer, requested_type
from memdialect.dispatch.span import Span
from memdialect.ir.loops import inductions
from memdialect.ir.ops import enclosing_ops
from memdialect.targets import Pool, Target

_Cached = TypeVar("_Cached", bound=Cached)

_AXES_WITHIN = {
    "thread": (),
    "warp": ("lane",),
    "warpgroup": ("lane", "warp"),
    "cta": ("lane", "warp"),
    "cluster": ("lane", "warp", "block"),
}


class DispatchContext:
    """
    What a variant knows about its op, and can ask for. Each attempt gets a new one.

    An implementation builds through the context, and must not change the module itself.
    """

    def __init__(self, attempt: VariantAttempt) -> None:
        self._attempt = attempt
        self._op = attempt.op
        self._analyses = attempt.state.analyses
        self._program = attempt.state.analyses.program

    @property
    def target(self) -> Target:
        return self._attempt.state.target

    def is_target(self, name: str) -> bool:
        """Whether the target has this name, or is of this kind."""
        return name in (self.target.name, self.target.kind)

    @property
    def is_cuda(self) -> bool:
        return self.is_target("cuda")

    @property
    def is_trainium(self) -> bool:
        return self.is_target("trainium")

    def pools(self, space: Attribute | str) -> list[Pool]:
        """The pools that the target or the module declares in a memory space."""
        name = space if isinstance(space, str) else space_name(space)
        return [pool for pool in self._program.pools.by_name.values() if pool.space == name]

    @property
    def alloc_only(self) -> bool:
        """Whether this run only binds workspace. Ask for the same in both phases."""
        return self._attempt.state.alloc_only

    @cached_property
    def launch(self) -> Kernel | None:
        """The kernel around the op, with its `grid`, `block` and `cluster`. None on the host."""
        return self._program.execution.kernel_of(self._op)

    @cached_property
    def scope(self) -> str:
        """The team that runs the op as one: thread, warp, warpgroup, cta or cluster."""
        return self._program.execution.scope_of(self._op) or "thread"

    @property
    def is_thread(self) -> bool:
        return self.scope == "thread"

    @property
    def is_warp(self) -> bool:
        return self.scope == "warp"

    @property
    def is_warpgroup(self) -> bool:
        return self.scope == "warpgroup"

    @property
    def is_cta(self) -> bool:
        return self.scope == "cta"

    @property
    def is_cluster(self) -> bool:
        return self.scope == "cluster"

    @property
    def is_convergent(self) -> bool:
        """Whether all threads of the team reach the op if one does, as a barrier needs."""
        return self._analyses.is_convergent(self._attempt.anchor, self.scope)

    def is_common(self, buffer: SSAValue) -> bool:
        """Whether `buffer` is the same bytes in all threads of the team."""
        return self._analyses.is_common(self._attempt.state.function, self._op, buffer, self.scope)

    def may_overlap(self, first: SSAValue, second: SSAValue) -> bool:
        """Whether anything in the module can make two of its memrefs share a byte."""
        return self._analyses.overlaps.may_overlap(self._attempt.state.function, first, second)

    @cached_property
    def loop_ranges(self) -> dict[SSAValue, Range]:
        """The `low` and `high` value of each enclosing loop's variables, outermost first."""
        loops = reversed(list(enclosing_ops(self._op)))
        variables = (each.variable for loop in loops for each in inductions(loop) or ())
        return {variable: self._program.ranges.of(variable) for variable in variables}

    @property
    def intra(self) -> dict[str, Span | None]:
        """The active span of each axis within one team. None where the launch does not tell."""
        return {axis: s for axis, s in self._spans.items() if axis in _AXES_WITHIN[self.scope]}

    @property
    def inter(self) -> dict[str, Span | None]:
        """The active span of each axis across teams."""
        return {axis: s for axis, s in self._spans.items() if axis not in _AXES_WITHIN[self.scope]}

    @cached_property
    def _spans(self) -> dict[str, Span | None]:
        if self.launch is None:
            return {}
        return self._analyses.threads(self.launch).spans(self._op, self.scope)

    @property
    def builder(self) -> CodeBuilder:
        """Builds the code that takes the place of the op."""
        return self._attempt.body.builder

    def keep(self) -> None:
        """Leave the op in the program, after whatever has been built."""
        self._attempt.is_kept = True

    def scratch(
        self,
        name: str,
        shape: Sequence[int],
        element: Attribute,
        space: Attribute | str = "",
        *,
        alignment: int = 1,
    ) -> SSAValue:
        """A buffer with undefined contents that ends with the op, or the one bound as `name`."""
        type_ = requested_type(shape, element, space, alignment)
        return self._attempt.request_scratch(name, type_, alignment)

    def constant(
        self,
        name: str,
        shape: Sequence[int],
        element: Attribute,
        space: Attribute | str = "",
        *,
        initialize: Initializer,
        key: Hashable = None,
        alignment: int = 1,
    ) -> SSAValue:
        """
        A buffer that must only be read, or the one bound as `name`.

        The ops of a kernel that ask for the same name, key, element type, rank and space share one,
        as large as the largest request in each dimension; each gets a view from index 0.
        `initialize(builder, whole)` fills it once, and is called when all ops have asked.
        """
        type_ = requested_type(shape, element, space, alignment)
        return self._attempt.request_constant(name, (name, key), type_, alignment, initialize)

    def device_init(self, name: str, build: Build) -> SSAValue | None:
        """
        Calls `build(builder)` to add ops at the entry of the kernel, and gives what it returns.
        If `name` is bound, this has been done, and it gives what is bound.
        """
        return self._attempt.request_device_init(name, build)

    def after_definition(self, name: str, buffer: SSAValue, build: Build) -> SSAValue | None:
        """Like `device_init`, but the ops go right after the definition of `buffer`."""
        return self._attempt.request_after_definition(name, buffer, build)

    def host_init(self, build: Build) -> SSAValue | None:
        """Like `device_init`, but the ops go before the launch, and `alloc-only` drops them."""
        return self._attempt.request_host_init(build)

    def cache_get(self, key: Hashable) -> Cached | None:
        """What a dispatch in this function last stored under `key`, if it is defined here."""
        return self._attempt.lookup(key)

    def cache_set(self, key: Hashable, value: _Cached) -> _Cached:
        """Stores a value or an attribute for later dispatches in this function, and returns it."""
        if not isinstance(cast(object, value), SSAValue | Attribute):
            raise TypeError(f"the cache holds values and attributes, not {type(value).__name__}")
        self._attempt.remember(key, value)
        return value
