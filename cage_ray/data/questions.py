"""A stream of question tables, and what can be known of it after one pass."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cage_ray.data.schema import QUESTION, Row
from cage_ray.errors import InputError
from cage_ray.store.address import Address
from cage_ray.store.manifest import Manifest, digest
from cage_ray.store.shards import read_shard

_BYTES_KEPT = 2**25  # Smaller data is parsed once. Larger data is read again, to bound memory.


@dataclass(frozen=True)
class Summary:
    """What stages check before they start."""

    name: str
    schema: pa.Schema
    rows: int
    labelled: int
    with_choices: int
    with_references: int
    most_choices: int


class Questions(ABC):
    def __init__(self, name: str, content: object, limit: int | None) -> None:
        self.name = name
        self.limit = limit
        self.fingerprint = digest([content, limit])
        self._kept: list[pa.Table] = []

    @abstractmethod
    def _read(self) -> Iterator[pa.Table]:
        """The rows in order. Columns beyond the question's may differ between tables."""

    @abstractmethod
    def rows_without_limit(self) -> int: ...

    @property
    def set_aside(self) -> list[Row]:
        """The bad rows that were left out on request, each with its reasons."""
        return []

    @cached_property
    def summary(self) -> Summary:
        """Reads every row, so a bad one stops the stage before it starts."""
        schema, counts, most_choices, size = QUESTION, np.zeros(4, dtype=int), 0, 0
        kept: list[pa.Table] = []
        for table in self._read():
            size += table.nbytes
            kept = [*kept, table] if size < _BYTES_KEPT else []
            schema = common_schema(self.name, [schema, table.schema])
            lengths = [pc.list_value_length(table[name]) for name in ("choices", "references")]
            filled = [pc.sum(pc.greater(length, 0)).as_py() for length in lengths]
            counts += [len(table), pc.count(table["label"]).as_py(), *filled]
            most_choices = max(most_choices, pc.max(lengths[0]).as_py())
        if not counts[0]:
            raise InputError(f"{self.name} has no rows. Give a file with at least one question.")
        self._kept = kept
        return Summary(self.name, schema, *[*counts.tolist(), most_choices])

    def tables(self) -> Iterator[pa.Table]:
        schema = self.summary.schema
        return (conformed(table, schema) for table in self._kept or self._read())

    def table(self) -> pa.Table:
        return pa.concat_tables(self.tables())

    def sample(self, count: int, seed: int) -> list[Row]:
        """In random order. The same places for any data of this length."""
        rows = self.summary.rows
        places = np.random.default_rng(seed).choice(rows, min(count, rows), replace=False).tolist()
        found, start = {}, 0
        for table in self.tables():
            for place in places:
                if start <= place < start + len(table):
                    [found[place]] = table.slice(place - start, 1).to_pylist()
            start += len(table)
        return [found[place] for place in places]


def common_schema(name: str, schemas: Iterable[pa.Schema]) -> pa.Schema:
    try:
        schema = pa.unify_schemas(list(schemas), promote_options="permissive")
        pq.write_table(schema.empty_table(), pa.BufferOutputStream())
    except pa.ArrowException as error:
        raise InputError(
            f"{name} has a column that Parquet cannot hold ({error}). Make it text."
        ) from None
    return schema


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = [
        table[name] if name in table.column_names else pa.nulls(len(table)) for name in schema.names
    ]
    return pa.table(columns, names=schema.names).cast(schema)


class StoredQuestions(Questions):
    """A stage's output. Its rows were checked when they were first read."""

    def __init__(self, name: str, folder: Address, manifest: Manifest, limit: int | None) -> None:
        super().__init__(name, manifest.fingerprint, limit)
        self.folder = folder
        self.shards = [file for file in manifest.files if file.rows]
        if not self.shards:
            raise InputError(
                f"{name} is the output of {manifest.stage}, which holds no questions. "
                "Give the output of prepare, explain or predict."
            )

    def rows_without_limit(self) -> int:
        return sum(shard.rows or 0 for shard in self.shards)

    def _read(self) -> Iterator[pa.Table]:
        wanted = self.limit or self.rows_without_limit()
        for shard in self.shards:
            table = read_shard(self.folder, shard).slice(0, wanted)
            yield table
            wanted -= len(table)
            if not wanted:
                return
