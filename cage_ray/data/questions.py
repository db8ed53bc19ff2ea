"""DATA, opened as a stream of question tables: a catalogue name, files, or a stage's output."""

import difflib
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cage_ray.data.catalogue import catalogue_names, find_entry
from cage_ray.data.files import SUFFIXES, Record, read_records
from cage_ray.data.layouts import BadRow, UnknownLayout, to_question
from cage_ray.data.schema import QUESTION, Row, clear_columns
from cage_ray.errors import InputError
from cage_ray.store.address import Address
from cage_ray.store.manifest import Manifest, digest, read_input_manifest
from cage_ray.store.shards import read_shard

_ROWS_AT_A_TIME = 4096
_PROBLEMS_SHOWN = 20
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


class Questions(ABC):
    def __init__(self, name: str, content: object, limit: int | None) -> None:
        self.name = name
        self.limit = limit
        self.fingerprint = digest([content, limit])
        self._kept: list[pa.Table] = []

    @abstractmethod
    def _read(self) -> Iterator[pa.Table]:
        """The rows in order. Columns beyond the question's may differ between tables."""

    @cached_property
    def summary(self) -> Summary:
        """Reads every row, so a bad one stops the stage before it starts."""
        schema, counts, size = QUESTION, np.zeros(4, dtype=int), 0
        kept: list[pa.Table] = []
        for table in self._read():
            size += table.nbytes
            kept = [*kept, table] if size < _BYTES_KEPT else []
            try:
                schema = pa.unify_schemas([schema, table.schema], promote_options="permissive")
                pq.write_table(schema.empty_table(), pa.BufferOutputStream())
            except pa.ArrowException as error:
                raise InputError(
                    f"{self.name} has a column that Parquet cannot hold ({error}). Make it text."
                ) from None
            filled = [
                pc.sum(pc.greater(pc.list_value_length(table[name]), 0)).as_py()
                for name in ("choices", "references")
            ]
            counts += [len(table), pc.count(table["label"]).as_py(), *filled]
        if not counts[0]:
            raise InputError(f"{self.name} has no rows. Give a file with at least one question.")
        self._kept = kept
        return Summary(self.name, schema, *counts.tolist())

    def tables(self) -> Iterator[pa.Table]:
        schema = self.summary.schema
        for table in self._kept or self._read():
            columns = [
                table[name] if name in table.column_names else pa.nulls(len(table))
                for name in schema.names
            ]
            yield pa.table(columns, names=schema.names).cast(schema)

    def table(self) -> pa.Table:
        return pa.concat_tables(self.tables())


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

    def _read(self) -> Iterator[pa.Table]:
        wanted = self.limit or sum(shard.rows or 0 for shard in self.shards)
        for shard in self.shards:
            table = read_shard(self.folder, shard).slice(0, wanted)
            yield table
            wanted -= len(table)
            if not wanted:
                return


class FileQuestions(Questions):
    def __init__(
        self,
        name: str,
        files: list[Address],
        records: Callable[[], Iterable[Record]],
        limit: int | None,
    ) -> None:
        super().__init__(name, [file.checksum() for file in files], limit)
        self._records = records

    def _read(self) -> Iterator[pa.Table]:
        rows = self._checked_rows()
        while batch := list(islice(rows, _ROWS_AT_A_TIME)):
            yield _to_table(batch)

    def _questions(self, problems: list[str]) -> Iterator[tuple[Record, Row, Row]]:
        for row, record in enumerate(islice(self._records(), self.limit)):
            try:
                yield record, *to_question(record.values, row)
            except BadRow as problem:
                problems.append(f"{record.place}: {problem}")
            except UnknownLayout:
                raise InputError(
                    f"{record.place}: no known layout has the columns {list(record.values)}. "
                    "Put the header first, with SWAG's or CommonsenseQA's columns, or with "
                    "id, context, choices, label and references."
                ) from None
            if len(problems) >= _PROBLEMS_SHOWN:
                return

    def _checked_rows(self) -> Iterator[tuple[Record, Row, Row]]:
        problems: list[str] = []
        id_hashes = array("q")  # Eight bytes a row, where a set of the ids would take a hundred.
        for record, question, others in self._questions(problems):
            id_hashes.append(hash(question["id"]))
            yield record, question, others
        ordered = np.sort(id_hashes)
        if suspects := set(ordered[1:][ordered[1:] == ordered[:-1]].tolist()):
            problems += islice(self._repeated_ids(suspects), _PROBLEMS_SHOWN)
        if problems:
            raise InputError("\n  ".join([f"Correct these rows of {self.name}:", *problems]))

    def _repeated_ids(self, suspect_hashes: set[int]) -> Iterator[str]:
        places: dict[str, str] = {}
        for record, question, _ in self._questions([]):
            identifier = question["id"]
            if identifier in places:
                yield f"{record.place}: the id {identifier!r} repeats that of {places[identifier]}"
            elif hash(identifier) in suspect_hashes:
                places[identifier] = record.place


def _to_table(batch: list[tuple[Record, Row, Row]]) -> pa.Table:
    first = batch[0][0]
    stated = {field.name: field for field in first.types or ()}
    name = "of text"
    try:
        table = pa.Table.from_pylist([question for _, question, _ in batch], QUESTION)
        extras = table.select([])
        for name in dict.fromkeys(name for _, _, others in batch for name in others):
            field = stated.get(name)
            values = pa.array([others.get(name) for _, _, others in batch], field and field.type)
            extras = extras.append_column(field or name, values)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"From {first.place} on, the column {name} has values of mixed or unusable types "
            f"({error}). Make them all text."
        ) from None
    extras = clear_columns(extras, ["row"])
    return pa.table(table.columns + extras.columns, pa.schema([*QUESTION, *extras.schema]))


def open_questions(name: str, limit: int | None = None) -> Questions:
    if entry := find_entry(name):
        fetched = entry.fetch()
        return FileQuestions(name, fetched, lambda: entry.read(*fetched), limit)
    address = Address.parse(name)
    if address.is_file():
        files = [address]
    elif manifest := read_input_manifest(address):
        return StoredQuestions(name, address, manifest, limit)
    else:
        files = _data_files(name, address)
    return FileQuestions(name, files, lambda: chain.from_iterable(map(read_records, files)), limit)


def _data_files(name: str, folder: Address) -> list[Address]:
    entries = sorted(folder.entries())
    files = [file for file in entries if file[0] not in "_." and file.lower().endswith(SUFFIXES)]
    if files:
        return [folder / file for file in files]
    if entries:
        raise InputError(f"{name} holds no {', '.join(SUFFIXES)} file. Give a folder that does.")
    nearest = difflib.get_close_matches(name, catalogue_names(), n=1)
    fix = f"Did you mean '{nearest[0]}'?" if nearest else "Check the path."
    raise InputError(f"There is no file, folder or data set named {name}. {fix}")
