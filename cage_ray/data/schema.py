"""The question table, and the columns that stages add to it."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

Row = dict[str, Any]

# Marks a column as a stage's, which tells it from a user's own column of the same name.
_OURS = {b"cage_ray": b"written"}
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
PREDICTED = {"prediction": pa.int64(), "scores": pa.list_(pa.float64())}
_WRITTEN = EXPLAINED | PREDICTED


def is_from_a_stage(schema: pa.Schema, name: str) -> bool:
    return name in schema.names and _OURS.items() <= (schema.field(name).metadata or {}).items()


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


def with_columns(table: pa.Table, columns: Mapping[str, list[Any]]) -> pa.Table:
    # A prediction made before the explanation changed no longer describes the row.
    table = clear_columns(table, _WRITTEN if "explanation" in columns else PREDICTED)
    for name, values in columns.items():
        field = pa.field(name, _WRITTEN[name], metadata=_OURS)
        table = table.append_column(field, pa.array(values, field.type))
    return table


def rows_of(table: pa.Table, columns: Iterable[str]) -> list[Row]:
    """Only these columns, where present: the rest need not become Python objects."""
    wanted = {"id", *columns}
    return table.select([name for name in table.column_names if name in wanted]).to_pylist()
