"""Text with fields, such as `{context} because`. A row's own text is never read as a template."""

from collections.abc import Collection
from string import Formatter

from cage_ray.data.questions import Summary
from cage_ray.data.schema import Row
from cage_ray.errors import InputError, suggest

# These would show a model what it is scored against.
_HIDDEN_COLUMNS = {"label", "references"}


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        try:
            parsed = list(Formatter().parse(text))
        except ValueError as error:
            raise InputError(f"In the template {text!r}: {error}. Write a brace twice.") from None
        if any(style or conversion for _, _, style, conversion in parsed):
            raise InputError(f"In the template {text!r}, a field takes no ':' or '!'. Remove it.")
        self._parts = [(literal, field) for literal, field, _, _ in parsed]
        self.fields = {field for _, field in self._parts if field is not None}

    def check(self, data: Summary, extra_fields: Collection[str] = ()) -> None:
        if hidden := self.fields & _HIDDEN_COLUMNS:
            raise InputError(
                f"The template {self.text!r} would show the model {{{min(hidden)}}}, which it is "
                "scored against. Remove that field."
            )
        known = {*data.schema.names, *extra_fields} - _HIDDEN_COLUMNS
        if unknown := self.fields - known:
            field = min(unknown)
            fix = "Run explain on it first." if field == "explanation" else suggest(field, known)
            raise InputError(
                f"The template {self.text!r} needs a column '{field}', and {data.name} has "
                f"none. {fix}"
            )
        if "choices" in self.fields and data.with_choices < data.rows:
            raise InputError(
                f"The template {self.text!r} lists {{choices}}, and "
                f"{data.rows - data.with_choices} rows of {data.name} have none. "
                "Give a template without that field."
            )

    def render(self, row: Row) -> str:
        return "".join(self.render_segments(row, separator=None))

    def render_segments(self, row: Row, separator: str | None = "sep") -> list[str]:
        """The text between `{sep}` fields. An empty field takes one space beside it along."""
        segments, after_empty = [""], False
        for literal, field in self._parts:
            if after_empty and segments[-1][-1:] in ("", " "):
                literal = literal.removeprefix(" ")
            value = "" if field in (None, separator) else _field_text(row, str(field))
            after_empty = field not in (None, separator) and not value
            segments[-1] += literal + value
            if field is not None and field == separator:
                segments.append("")
        if after_empty:
            segments[-1] = segments[-1].removesuffix(" ")
        return segments


def _field_text(row: Row, field: str) -> str:
    value = row[field]
    if field == "choices":
        *others, last = value
        return f"{', '.join(others)}{',' if len(others) > 1 else ''} or {last}"
    return "" if value is None else str(value)
