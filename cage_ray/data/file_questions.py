"""Questions from files, every row of which is checked."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cage_ray.data.files import CELL_BYTES, Record, cell_too_large
from cage_ray.data.labels import settle_style
from cage_ray.data.layouts import UnknownLayout
from cage_ray.data.questions import Questions
from cage_ray.data.rows import ParsedRow
from cage_ray.data.schema import QUESTION, Row, clear_columns
from cage_ray.errors import InputError
from cage_ray.store.address import Address

_ROWS_AT_A_TIME = 4096
_BAD_ROWS_SHOWN = 20

_Faults = dict[int, list[str]]
"""By row. Each starts with its place."""


@dataclass(frozen=True)
class Reading:
    """What a user says about her files."""

    columns: str | None = None
    labels: str | None = None
    sheet: str | None = None
    set_aside_bad_rows: bool = False


class BadRows(InputError):
    pass


class FileQuestions(Questions):
    def __init__(
        self,
        name: str,
        files: list[Address],
        records: Callable[[], Iterable[Record]],
        limit: int | None,
        reading: Reading,
    ) -> None:
        super().__init__(name, [[file.checksum() for file in files], vars(reading)], limit)
        self._records, self._reading = records, reading

    def rows_without_limit(self) -> int:
        return sum(1 for _ in self._records())

    @property
    def set_aside(self) -> list[Row]:
        if not (self._reading.set_aside_bad_rows and self._all_faults):
            return []
        return [
            {"reasons": self._all_faults[row], "values": record.values}
            for row, record in enumerate(islice(self._records(), self.limit))
            if row in self._all_faults
        ]

    @cached_property
    def _all_faults(self) -> _Faults:
        faults: _Faults = defaultdict(list)
        for _ in self._good_rows(faults):
            pass
        return dict(faults)

    def _read(self) -> Iterator[pa.Table]:
        faults: _Faults = defaultdict(list)
        skipped = self._all_faults if self._reading.set_aside_bad_rows else {}
        rows = self._good_rows(faults, skipped, most_faults=_BAD_ROWS_SHOWN)
        is_empty = True
        while batch := list(islice(rows, _ROWS_AT_A_TIME)):
            is_empty = False
            yield _to_table(batch)
        if faults := faults or (skipped if is_empty else {}):
            lines = [fault for row in sorted(faults)[:_BAD_ROWS_SHOWN] for fault in faults[row]]
            if len(faults) >= _BAD_ROWS_SHOWN:
                lines.append("There may be more: cage-ray check lists them all.")
            fix = "" if skipped else ", or give --set-aside-bad-rows"
            raise BadRows("\n  ".join([f"Correct these rows of {self.name}{fix}:", *lines]))

    def _parsed(self, limit: int | None) -> Iterator[tuple[int, Record, ParsedRow | str]]:
        """A row that cannot be parsed comes as the reason."""
        has_layout = False
        for row, record in enumerate(islice(self._records(), limit)):
            try:
                yield (
                    row,
                    record,
                    record.fault or ParsedRow(record.values, row, self._reading.columns),
                )
                has_layout = has_layout or not record.fault
            except UnknownLayout as problem:
                if not has_layout:
                    file = record.place.rpartition(", ")[0]
                    raise InputError(f"In {file}, {problem}") from None
                yield row, record, str(problem)

    @cached_property
    def _label_style(self) -> str:
        """From all of the data, so that --limit cannot change what a label means."""
        rows = (parsed for *_, parsed in self._parsed(None) if isinstance(parsed, ParsedRow))
        first = next(rows)
        labelled = (
            (label, parsed.question["choices"])
            for parsed in chain([first], rows)
            if (label := parsed.label)
        )
        return settle_style(self.name, labelled, first.layout.numbers)

    def _good_rows(
        self, faults: _Faults, skipped: Container[int] = (), most_faults: int | None = None
    ) -> Iterator[tuple[Record, ParsedRow]]:
        """Rows that repeat an id are known, and added to `faults`, only at the end."""
        id_hashes = array("q")  # Eight bytes a row, where a set of the ids would take a hundred.
        for row, record, parsed in self._parsed(self.limit):
            if row in skipped:
                continue
            if isinstance(parsed, str):
                faults[row].append(f"{record.place}: {parsed}")
            else:
                id_hashes.append(hash(parsed.question["id"]))
                parsed.read_label(self._reading.labels, lambda: self._label_style)
                if parsed.faults:
                    faults[row] += [f"{record.place}, {f}" for f in dict.fromkeys(parsed.faults)]
                else:
                    yield record, parsed
            if len(faults) == most_faults:
                return
        ordered = np.sort(id_hashes)
        if suspects := set(ordered[1:][ordered[1:] == ordered[:-1]].tolist()):
            self._find_repeated_ids(suspects, faults)

    def _find_repeated_ids(self, suspect_hashes: set[int], faults: _Faults) -> None:
        places: dict[str, str] = {}
        for row, record, parsed in self._parsed(self.limit):
            if isinstance(parsed, str) or not (identifier := parsed.question["id"]).strip():
                continue
            if identifier in places:
                problem = f"the id {identifier!r} repeats that of {places[identifier]}"
                faults[row].insert(0, f"{record.place}, column {parsed.column('id')}: {problem}")
            elif hash(identifier) in suspect_hashes:
                places[identifier] = record.place


def _to_table(batch: list[tuple[Record, ParsedRow]]) -> pa.Table:
    first = batch[0][0]
    stated = {field.name: field for field in first.types or ()}
    name = "of text"
    try:
        table = pa.Table.from_pylist([parsed.question for _, parsed in batch], QUESTION)
        extras = table.select([])
        for name in dict.fromkeys(name for _, parsed in batch for name in parsed.layout.others):
            field, cells = stated.get(name), [parsed.other(name) for _, parsed in batch]
            extras = extras.append_column(field or name, pa.array(cells, field and field.type))
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"From {first.place} on, the column {name} has values of mixed or unusable types "
            f"({error}). Make them all text."
        ) from None
    extras = clear_columns(extras, QUESTION.names)
    table = pa.table(table.columns + extras.columns, pa.schema([*QUESTION, *extras.schema]))
    for name in table.column_names:
        if (row := _row_too_large(table[name])) is not None:
            raise cell_too_large(f"{batch[row][0].place}, column {name},")
    return table


def _row_too_large(column: pa.ChunkedArray) -> int | None:
    if column.nbytes <= CELL_BYTES:
        return None
    is_list = pa.types.is_list(column.type)
    cells = pc.list_flatten(column) if is_list else column
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return None
    if (found := pc.index(pc.greater(pc.binary_length(cells), CELL_BYTES), True).as_py()) < 0:
        return None
    return pc.list_parent_indices(column)[found].as_py() if is_list else found
