"""What an explanation is worth with no model to read it."""

import re
from collections.abc import Sequence

_WORD = re.compile(r"\w+")
_NEGATION = re.compile(
    r"\b(?:can['\u2019]?t|cannot|won['\u2019]?t|not|no|never)\b|n['\u2019]t\b"
    r"|\b(?:do|does|did|is|are)nt\b"
)
_AUXILIARIES = {"a", "an", "the", "can", "could", "will", "do", "does", "did", "is", "are"}


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def is_copied(explanation: str, context: str) -> bool:
    """All of its words stand in the context, in one run."""
    ours = words(explanation)
    return bool(ours) and f" {' '.join(ours)} " in f" {' '.join(words(context))} "


def is_negated(explanation: str, context: str) -> bool:
    """It is the context with a negation added or removed, and so gives no reason."""
    (ours, our_count), (theirs, their_count) = (
        _NEGATION.subn(" ", text.casefold()) for text in (explanation, context)
    )
    return our_count != their_count and _stems(ours) == _stems(theirs)


def _stems(text: str) -> list[str]:
    return [re.sub("(e|es|s|ed)$", "", word) for word in words(text) if word not in _AUXILIARIES]


def named_choice_score(explanation: str, choices: Sequence[str], label: int) -> float:
    """The chance of being right by picking among the choices that it names, or else among all."""
    text = explanation.casefold()
    named = [index for index, choice in enumerate(choices) if choice.casefold() in text]
    return (label in named) / len(named) if named else 1 / len(choices)
