"""The question table, and the columns that stages add to it."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

Row = dict[str, Any]

# Marks a column as a stage's, which tells it from a user's own column of the same name.
_OURS = {b"cage_ray": b"written"}
# Marks a column as made with knowledge of the right answer.
_ORACLE = {b"cage_ray_oracle": b"yes"}
# Marks `candidates` as having a text for each choice, and not several draws for the question.
_BY_CHOICE = {b"cage_ray_by_choice": b"yes"}
_USER_PREFIX = "source_"

QUESTION = pa.schema(
    [
        ("id", pa.string()),
        pa.field("row", pa.int64(), metadata=_OURS),
        ("context", pa.string()),
        ("lead_in", pa.string()),
        ("choices", pa.list_(pa.string())),
        ("label", pa.int64()),
        ("references", pa.list_(pa.string())),
    ]
)
EXPLAINED = {
    "explanation": pa.string(),
    "finish_reason": pa.string(),
    "reference_logprob": pa.float64(),
    "reference_tokens": pa.int64(),
}
SOMETIMES_EXPLAINED = {"candidates": pa.list_(pa.string()), "prompt": pa.string()}
PREDICTED = {"prediction": pa.int64(), "scores": pa.list_(pa.float64())}
_WRITTEN = EXPLAINED | SOMETIMES_EXPLAINED | PREDICTED


def is_from_a_stage(schema: pa.Schema, name: str) -> bool:
    return _is_marked(schema, name, _OURS)


def any_is_oracle(schema: pa.Schema, names: Iterable[str]) -> bool:
    return any(_is_marked(schema, name, _ORACLE) for name in names)


def explains_each_choice(schema: pa.Schema) -> bool:
    return _is_marked(schema, "candidates", _BY_CHOICE)


def _is_marked(schema: pa.Schema, name: str, mark: dict[bytes, bytes]) -> bool:
    return name in schema.names and mark.items() <= (schema.field(name).metadata or {}).items()


def oracle_field(name: str) -> pa.Field:
    return pa.field(name, pa.string(), metadata=_ORACLE)


def clear_columns(table: pa.Table, names: Iterable[str]) -> pa.Table:
    """Free these names: drop a stage's columns, and keep a user's own under a prefix."""
    for name in [name for name in names if name in table.column_names]:
        if is_from_a_stage(table.schema, name):
            table = table.drop_columns(name)
            continue
        kept_as = _USER_PREFIX + name
        while kept_as in table.column_names:
            kept_as = _USER_PREFIX + kept_as
        table = table.rename_columns({name: kept_as})
    return table


def with_columns(
    table: pa.Table, columns: Mapping[str, list[Any]], oracle: bool = False
) -> pa.Table:
    # A prediction made before the explanation changed no longer describes the row.
    stale = list(PREDICTED)
    if "explanation" in columns or "candidates" in columns:
        earlier = [name for name in SOMETIMES_EXPLAINED if is_from_a_stage(table.schema, name)]
        stale += [*EXPLAINED, *earlier]
    table = clear_columns(table, dict.fromkeys([*stale, *columns]))
    for name, values in columns.items():
        marks = _OURS | _ORACLE if oracle else _OURS
        if name == "candidates" and "explanation" not in columns:  # No one text was chosen.
            marks = marks | _BY_CHOICE
        field = pa.field(name, _WRITTEN[name], metadata=marks)
        table = table.append_column(field, pa.array(values, field.type))
    return table


def rows_of(table: pa.Table, columns: Iterable[str]) -> list[Row]:
    """Only these columns, where present: the rest need not become Python objects."""
    wanted = {"id", *columns}
    return table.select([name for name in table.column_names if name in wanted]).to_pylist()


def question_texts(table: pa.Table) -> list[tuple[str, ...]]:
    """What makes two rows the same question, whatever their ids and the order of their choices."""
    return [
        tuple(
            " ".join(text.casefold().split())
            for text in (row["context"], row["lead_in"], *sorted(row["choices"], key=str.casefold))
        )
        for row in rows_of(table, ["context", "lead_in", "choices"])
    ]
