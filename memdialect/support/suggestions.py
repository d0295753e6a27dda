"""Hints for misspelt names, each as the end of an error message."""

from collections.abc import Iterable, Sequence


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6, prefix: str = "") -> str:
    """`; did you mean 'x'?` if a known name is near `word`, whatever their case."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), names, n=1, cutoff=cutoff)
    return f"; did you mean '{prefix}{names[nearest[0]]}'?" if nearest else ""


def hint_for(word: str, known: Sequence[str]) -> str:
    """A `suggestion`, or else a list of the first few known names."""
    choices = ", ".join(map(repr, known[:8])) + (", ..." if known[8:] else "")
    return suggestion(word, known) or (f"; the choices are {choices}" if known else "")
