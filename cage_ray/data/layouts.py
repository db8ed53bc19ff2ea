"""Which of a file's columns hold which part of a question."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from string import ascii_lowercase

from cage_ray.errors import InputError, suggest

PARTS = ("id", "context", "lead_in", "choices", "label", "references")

Names = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, Names]
    """For each part, its columns as the file spells them."""
    others: Names
    """The columns that ride along."""
    numbers: str | None = "from-0"
    """How numbered labels count. None where only the labels can tell."""
    keeps_blanks: bool = False
    """The public sets have a few blank choices, which their labels count."""


@dataclass(frozen=True)
class _Known:
    needs: str
    may_have: tuple[str, ...] = ()
    numbers: str = "from-0"
    keeps_blanks: bool = False


_KNOWN = (
    # SWAG's id is its unnamed first column, which pandas saves again under a name of its own.
    _Known(
        "context=sent1,lead_in=sent2,choices=ending0+ending1+ending2+ending3",
        ("id=column_1", "id=Unnamed: 0"),
        keeps_blanks=True,
    ),
    _Known("choices=sent0+sent1", keeps_blanks=True),
    _Known("context=FalseSent,choices=OptionA+OptionB+OptionC", keeps_blanks=True),
    _Known("context=FalseSent"),
    _Known(
        "context=InputSentence1+InputSentence2+InputSentence3+InputSentence4,"
        "choices=RandomFifthSentenceQuiz1+RandomFifthSentenceQuiz2",
        ("id=InputStoryid", "label=AnswerRightEnding"),
        "from-1",
    ),
    _Known("context=context"),
    _Known("context=question,choices=choices,label=answerKey"),
    _Known(
        "context=question,choices=choice_*",
        ("label=answerKey", "references=human_expl_open-ended"),
    ),
)


class UnknownLayout(Exception):
    pass


def parse_columns(text: str) -> dict[str, str]:
    mapping = {}
    for item in re.split(r",(?=[^,=]*=)", text):
        part, _, names = (piece.strip() for piece in item.partition("="))
        if part not in PARTS:
            raise InputError(f"--columns has '{part}' before an '='. {suggest(part, PARTS)}")
        if not names or part in mapping:
            raise InputError(f"--columns must give '{part}' once, as in {part}=NAME.")
        if "+" in names.strip("+") and part in ("id", "label"):
            raise InputError(f"--columns takes one column for '{part}'. Remove the '+'.")
        mapping[part] = names
    return mapping


def is_header(names: list[str], columns: str | None) -> bool:
    try:
        return bool(find_layout(tuple(names), columns))
    except UnknownLayout:
        return False


@lru_cache(maxsize=256)
def find_layout(names: Names, columns: str | None = None) -> Layout:
    """A part that nothing else names is taken from the column of its own name."""
    header = _Header(names)
    if columns:
        found = header.complete(header.find(columns))
        return Layout(found, header.besides(found), numbers=None)
    for known in _KNOWN:
        try:
            found = header.complete(header.find(known.needs), known.may_have)
        except UnknownLayout:
            continue
        return Layout(found, header.besides(found), known.numbers, known.keeps_blanks)
    raise UnknownLayout(
        f"no known layout has the columns {list(names)}. Name them, as in "
        "--columns id=qid,context=stem,choices=a+b+c+d,label=key."
    )


class _Header:
    def __init__(self, names: Names) -> None:
        self._names = names

    def find(self, columns: str) -> dict[str, Names]:
        found = {}
        for part, text in parse_columns(columns).items():
            whole = [text] if self._spelling(text) else text.split("+")
            wanted = (text == "choice_*" and self._series()) or whole
            if absent := [name for name in wanted if not self._spelling(name)]:
                fix = suggest(absent[0], self._names)
                raise UnknownLayout(f"there is no column '{absent[0]}'. {fix}")
            found[part] = self._present(wanted)
        return found

    def complete(self, found: dict[str, Names], may_have: Iterable[str] = ()) -> dict[str, Names]:
        free = self.besides(found)
        for item in (*(f"{part}={part}" for part in PARTS), *may_have):
            part, _, name = item.partition("=")
            if part not in found and (spelled := self._spelling(name)) and spelled in free:
                found[part] = (spelled,)
        if series := self._series():
            found.setdefault("choices", series)
        return found

    def besides(self, found: dict[str, Names]) -> Names:
        taken = {name for names in found.values() for name in names}
        return tuple(name for name in self._names if name not in taken)

    def _series(self) -> Names:
        """choice_0, choice_1 and so on, or choice_a, choice_b."""
        numbered = self._present(f"choice_{number}" for number in range(len(self._names)))
        return numbered or self._present(f"choice_{letter}" for letter in ascii_lowercase)

    def _present(self, wanted: Iterable[str]) -> Names:
        return tuple(takewhile(bool, map(self._spelling, wanted)))

    def _spelling(self, wanted: str) -> str:
        """Empty if there is no such column. Case and spaces count only between rivals."""
        if wanted in self._names:
            return wanted
        alike = [name for name in self._names if _folded(name) == _folded(wanted)]
        if len(alike) > 1:
            raise InputError(f"The columns {alike} differ only in case. Rename one.")
        return alike[0] if alike else ""


def _folded(name: str) -> str:
    return name.strip().casefold()
