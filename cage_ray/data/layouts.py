"""From a record in one of the known layouts to a checked question."""

import json
from string import ascii_uppercase
from typing import Any

from cage_ray.data.schema import Row

_SWAG_ENDINGS = [f"ending{number}" for number in range(4)]
_KNOWN_NAMES = {"id", "context", "lead_in", "choices", "label", "references"}
_KNOWN_NAMES |= {"sent1", "sent2", *_SWAG_ENDINGS}


class BadRow(Exception):
    pass


class UnknownLayout(Exception):
    pass


def to_question(values: Row, row: int) -> tuple[Row, Row]:
    """The question's own columns, and the other columns that ride along."""
    others = {_known_or_same(name): value for name, value in values.items()}
    if len(others) < len(values):
        raise BadRow("two columns' names differ only in case")
    if "ending0" in others and "sent1" in others:
        others = _from_swag(others)
    elif isinstance(others.get("question"), dict):
        others = _from_commonsense_qa(others)
    elif "context" not in others:
        raise UnknownLayout
    identifier = _text(others.pop("id", row), "id")
    if not identifier.strip():
        raise BadRow("the id is blank")
    choices = _texts(others.pop("choices", None), "choices")
    if len(choices) == 1:
        raise BadRow("there is one choice, and a question needs two or more")
    question: Row = {
        "id": identifier,
        "row": row,
        "context": _text(others.pop("context", None), "context"),
        "lead_in": _text(others.pop("lead_in", None), "lead_in"),
        "choices": choices,
        "label": choice_index(others.pop("label", None), len(choices), "label"),
        "references": [
            text for text in _texts(others.pop("references", None), "references") if text.strip()
        ],
    }
    if not question["context"].strip() and not choices:
        raise BadRow("there is no context and there are no choices")
    return question, others


def choice_index(value: Any, choice_count: int, column: str) -> int | None:
    """A choice given as a number from 0 or as a letter. Blank means none."""
    # pandas writes whole numbers as 1.0, and blanks as NaN, once a column has a blank.
    text = "" if value is None or value != value else str(value).strip().removesuffix(".0")
    if not text:
        return None
    names = [str(index) for index in range(choice_count)], list(ascii_uppercase[:choice_count])
    for spellings in names:
        if text.upper() in spellings:
            return spellings.index(text.upper())
    raise BadRow(
        f"the {column} {value!r} is not one of the {choice_count} choices "
        "(use a letter, or a number from 0)"
    )


def _known_or_same(name: str) -> str:
    folded = name.strip().lower()
    return folded if folded in _KNOWN_NAMES else name


def _from_swag(values: Row) -> Row:
    if absent := [name for name in ("sent2", *_SWAG_ENDINGS) if name not in values]:
        raise BadRow(f"SWAG's column {absent[0]} is missing")
    # SWAG's id is its unnamed first column, which pandas saves again under a name of its own.
    for unnamed in ("column_1", "Unnamed: 0"):
        if unnamed in values and "id" not in values:
            values["id"] = values.pop(unnamed)
    values["context"], values["lead_in"] = values.pop("sent1"), values.pop("sent2")
    values["choices"] = [values.pop(name) for name in _SWAG_ENDINGS]
    return values


def _from_commonsense_qa(values: Row) -> Row:
    question = dict(values.pop("question"))
    try:
        values["context"] = question.pop("stem")
        choices = question.pop("choices")
        values["choices"] = [choice["text"] for choice in choices]
        if answer := values.pop("answerKey", None):
            values["label"] = [choice["label"] for choice in choices].index(answer)
    except (KeyError, TypeError):
        raise BadRow("the question needs a stem, and choices with a label and a text") from None
    except ValueError:
        raise BadRow(f"the answerKey {answer!r} is not the label of a choice") from None
    return values | question


def _text(value: Any, column: str) -> str:
    if value is None:
        return ""
    if type(value) not in (str, int):
        raise BadRow(f"{column} holds {value!r}, which is not text (put it in quotes)")
    return str(value)


def _texts(value: Any, column: str) -> list[str]:
    if value is None or value == "":
        return []
    try:
        items = json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError:
        items = None
    if not isinstance(items, list):
        raise BadRow(f'{column} must be a list, such as ["one", "two"]')
    return [_text(item, column) for item in items]
