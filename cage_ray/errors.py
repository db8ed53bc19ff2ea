"""The ways a command fails. Each message names the cause and the fix."""

import difflib
import os
import re
from collections.abc import Iterable

_SECRET_NAME = re.compile("SECRET|TOKEN|PASSWORD|ACCESS_KEY")
_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s:@]+:[^\s@]+(?=@)|(?<=\?)\S*(?:Signature|token)=\S+")
_SHORTEST_SECRET = 12  # Shorter values of such variables are switches and numbers.


class Failure(Exception):
    exit_status: int


class InputError(Failure):
    """Bad input or settings: running the same command again cannot help."""

    exit_status = 2


class InfrastructureError(Failure):
    """A machine, network or service failed: the same command may succeed later."""

    exit_status = 3


class UnexpectedResult(Failure):
    """The work is done, and a result is outside the range that its recipe expects."""

    exit_status = 4


class Interrupted(Failure):
    exit_status = 130


def as_failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted("Interrupted. The same command resumes.")
    if isinstance(error, PermissionError | NotADirectoryError):
        return InputError(f"{error}. Check the address, and your access to it.")
    if isinstance(error, ImportError):
        return InputError(f"{str(error).strip().rstrip('.')}. Install it on every node.")
    # An error from a worker starts with its traceback.
    return InfrastructureError(f"{type(error).__name__}: {error}".strip().splitlines()[-1])


def without_secrets(text: object) -> str:
    """Libraries quote addresses and credentials in their errors, which we then store."""
    cleaned = _SECRET_IN_URL.sub("***", str(text))
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            cleaned = cleaned.replace(value, "***")
    return cleaned


def is_out_of_memory(error: BaseException) -> bool:
    """By name and text: a driver has no PyTorch, whose CPU allocator has no class for it."""
    return "MemoryError" in type(error).__name__ or bool(
        re.search("can't allocate memory|out of memory|low on memory", str(error))
    )


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
