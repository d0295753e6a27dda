"""The reason for which an allocation is not planned."""

from typing import NamedTuple

from xdsl.ir import Operation

from memdialect.analysis.call_graph import Function


class Refusal(NamedTuple):
    """Why an allocation cannot be planned."""

    reason: str
    """Completes "this allocation stays on the heap: ..."."""
    cause: Operation | None = None
    advice: str = ""
    is_explained: bool = False
    """The remark on the code that may keep it says so already."""
    root: "Refusal | None" = None
    """That of another allocation, from which this one follows."""

    @property
    def text(self) -> str:
        return f"{self.reason}; {self.advice}" if self.advice else self.reason

    def spread(self, relation: str, allocation: Operation) -> "Refusal":
        """The refusal of what has some relation to the `allocation` that this one refuses."""
        root = self.root or self
        reason = f"{relation} an allocation that stays on the heap, since {root.reason}"
        return Refusal(reason, self.cause if self.root else allocation, root.advice, root=root)


def advice_on(function: Function) -> str:
    """How to make a function internal, or remove it, if the user can."""
    if function.is_entry and function.callers:
        return f"leave @{function.name} out of entry= if only this module calls it"
    if not (function.is_entry or function.callers or function.has_fixed_signature):
        return f"nothing calls @{function.name}; name the entry points with entry= to remove it"
    return ""
