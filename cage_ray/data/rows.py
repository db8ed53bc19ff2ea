"""From a record to a checked question."""

import json
from collections.abc import Callable
from typing import Any

from cage_ray.data.labels import LETTERS, STYLES, choice_index
from cage_ray.data.layouts import Layout, find_layout
from cage_ray.data.schema import Row

_NOT_TEXT = (list, dict, bytes)


class ParsedRow:
    """A record's parts, the columns that ride along, and all that is wrong with it."""

    def __init__(self, values: Row, row: int, columns: str | None = None) -> None:
        self.faults: list[str] = []
        self._values = values if columns else self._unnested(values)
        self.layout: Layout = find_layout(tuple(self._values), columns)
        self._label = self._cells("label")
        has_id = "id" in self.layout.columns
        self.question: Row = {
            "id": self._joined("id") if has_id else str(row),
            "row": row,
            "context": self._joined("context"),
            "lead_in": self._joined("lead_in"),
            "choices": self._choices(),
            "label": None,
            "references": self._references(),
        }
        if not self.question["id"].strip():
            self._fault("id", "the id is blank")
        has_context = bool(self.question["context"].strip())
        if columns and "context" in self.layout.columns and not has_context:
            self._fault("context", "the question is blank")
        elif not (self.faults or self.question["choices"] or has_context):
            self._fault("context", "there is no context and there are no choices")

    def other(self, name: str) -> Any:
        return self._values[name] if name in self.layout.others else None

    @property
    def label(self) -> str:
        """As it is written, and empty if it is blank."""
        text = self._text(self._label[0], "label") if self._label else ""
        return text if text.strip() else ""

    def read_label(self, stated: str | None, settled: Callable[[], str]) -> None:
        if not (label := self.label):
            return
        is_number = type(self._label[0]) is int
        style = stated or (is_number and self.layout.numbers) or settled()
        choices = self.question["choices"]
        self.question["label"] = choice_index(label, choices, style)
        if self.question["label"] is None:
            fix = f"labels are read as {STYLES[style]}, which --labels changes"
            if not choices:
                fix = "name their columns with --columns"
            problem = f"the label {label!r} is not one of the {len(choices)} choices ({fix})"
            self._fault("label", problem)

    def column(self, part: str) -> str:
        return "+".join(self.layout.columns.get(part, [part]))

    def _fault(self, part: str, problem: str) -> None:
        self.faults.append(f"column {self.column(part)}: {problem}")

    def _cells(self, part: str) -> list[Any]:
        names = self.layout.columns.get(part)
        return list(map(self._values.get, names)) if names else []

    def _text(self, value: Any, part: str) -> str:
        if type(value) is str:
            return value
        if isinstance(value, _NOT_TEXT):
            self._fault(part, f"it holds a {type(value).__name__}, and must hold text")
        # pandas writes a blank as NaN.
        return "" if value is None or value != value else str(value)

    def _joined(self, part: str) -> str:
        if not (names := self.layout.columns.get(part)):
            return ""
        if len(names) == 1:
            return self._text(self._values[names[0]], part)
        return " ".join(filter(None, [self._text(cell, part) for cell in self._cells(part)]))

    def _choices(self) -> list[str]:
        cells = self._cells("choices")
        if len(cells) == 1:
            choices = self._listed(cells[0], "choices")
        else:
            choices = [cell if type(cell) is str else self._text(cell, "choices") for cell in cells]
            if not (self.layout.keeps_blanks or all(map(str.strip, choices))):
                self._drop_blanks(choices)
        if len(choices) == 1 or len(choices) > len(LETTERS) or (len(cells) > 1 and not choices):
            found = "is one choice" if len(choices) == 1 else f"are {len(choices)} choices"
            self._fault("choices", f"there {found}, and a question needs 2 to {len(LETTERS)}")
        return choices

    def _drop_blanks(self, choices: list[str]) -> None:
        while choices and not choices[-1].strip():
            choices.pop()
        for name, choice in zip(self.layout.columns.get("choices", ()), choices, strict=False):
            if not choice.strip():
                self.faults.append(f"column {name}: this choice is blank, and a later one is not")

    def _references(self) -> list[str]:
        texts: list[str] = []
        for cell in self._cells("references"):
            is_plain = isinstance(cell, str) and not cell.lstrip().startswith(('["', "['", "[]"))
            texts += [cell] if is_plain else self._listed(cell, "references")
        return list(filter(str.strip, texts))

    def _listed(self, value: Any, part: str) -> list[str]:
        if value is None or value == "" or value != value:
            return []
        try:
            items = json.loads(value, parse_float=str) if isinstance(value, str) else value
        except json.JSONDecodeError:
            items = None
        if not isinstance(items, list):
            self._fault(part, 'it must hold a list, such as ["one", "two"]')
            return []
        return [self._text(item, part) for item in items]

    def _unnested(self, values: Row) -> Row:
        """CommonsenseQA as it is published, and as the datasets library saves it."""
        question = values.get("question")
        if not (
            isinstance(question, dict) or (question and isinstance(values.get("choices"), dict))
        ):
            return values
        values = values | (question if isinstance(question, dict) else {"stem": question})
        del values["question"]
        context = values.pop("stem", None)
        choices: Any = values.get("choices")
        answer = values.pop("answerKey", None)
        try:
            if isinstance(choices, list):
                choices = {key: [choice[key] for choice in choices] for key in ("label", "text")}
            label = choices["label"].index(answer) if answer else None
            return values | {"context": context, "choices": choices["text"], "label": label}
        except AttributeError, KeyError, TypeError:
            self.faults.append("column question: its choices each need a label and a text")
        except ValueError:
            self.faults.append(f"column answerKey: {answer!r} is not the label of a choice")
        return values | {"context": context, "choices": None}
