"""The two ways a command fails. Each message names the cause and the fix."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input or settings: running the same command again cannot help."""


class InfrastructureError(Exception):
    """A machine, network or service failed: the same command may succeed later."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
