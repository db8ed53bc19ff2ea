"""CSV for people to open, in which no cell can run as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from cage_ray.data.labels import LETTERS
from cage_ray.data.questions import Questions
from cage_ray.data.schema import explains_each_choice, is_from_a_stage

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


def to_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """With a byte-order mark, without which Excel garbles accents."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def sheet_rows(questions: Questions) -> Iterator[Sequence[object]]:
    """A header and the rows. A list gets a column for each item, and a choice's number a letter."""
    table = questions.table().sort_by("row").drop_columns("row")
    columns: list[tuple[str, list]] = []
    for field, column in zip(table.schema, table.columns, strict=True):
        name, cells = field.name, column.to_pylist()
        ours = is_from_a_stage(table.schema, name)
        if pa.types.is_list(field.type):
            by_choice = name == "choices" or (ours and name == "scores")
            by_choice |= name == "candidates" and explains_each_choice(table.schema)
            for place in range(max(len(items or ()) for items in cells)):
                suffix = LETTERS[place].lower() if by_choice else place + 1
                items = [row[place] if place < len(row or ()) else None for row in cells]
                columns.append((f"{name.removesuffix('s')}_{suffix}", items))
        elif name == "label" or (ours and name == "prediction"):
            columns.append((name, [None if cell is None else LETTERS[cell] for cell in cells]))
        elif name != "lead_in" or any(cells):
            columns.append((name, cells))
    yield [name for name, _ in columns]
    yield from zip(*(cells for _, cells in columns), strict=True)
