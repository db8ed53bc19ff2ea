"""Records from CSV, TSV, xlsx, JSON Lines, JSON and Parquet files, streamed where they allow it."""

import csv
import json
from collections.abc import Callable, Iterator
from datetime import datetime, time
from functools import partial
from itertools import chain, islice
from pathlib import PurePath
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from cage_ray.data.schema import Row
from cage_ray.errors import InputError, suggest
from cage_ray.store.address import Address

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".parquet")
CELL_BYTES = 1_000_000

_LONGEST_LINE = 32 * CELL_BYTES
_LINES_SEARCHED_FOR_HEADER = 50

IsHeader = Callable[[list[str]], bool]
Line = tuple[str, list[str]]
"""A row's place, and its cells."""


class Record(NamedTuple):
    place: str
    """File and line, for messages."""
    values: Row
    types: pa.Schema | None = None
    """The columns' types, where the file states them."""
    fault: str | None = None
    """Why the line could not be split into columns."""


class SpelledNumber(float):
    """A JSON number that prints as it was typed, so that the choice 1.50 keeps its zero."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


_JSON = json.JSONDecoder(parse_float=SpelledNumber)


def cell_too_large(place: str) -> InputError:
    return InputError(f"{place} has a cell larger than the limit of 1 MB. Shorten it.")


def read_records(
    file: Address, is_header: IsHeader = any, sheet: str | None = None
) -> Iterator[Record]:
    match PurePath(file.path).suffix.lower():
        case ".csv" | ".tsv":
            return _under_header(read_csv_lines(file, is_header))
        case ".xlsx":
            return _under_header(_sheet_lines(file, is_header, sheet))
        case ".jsonl":
            return _json_lines(file)
        case ".json":
            return _json(file)
        case ".parquet":
            return _parquet(file)
    raise InputError(f"Cannot read {file}: save it as one of {', '.join(SUFFIXES)}.")


def read_csv_lines(file: Address, is_header: IsHeader = any) -> Iterator[Line]:
    """The lines that are not blank, from the header on."""
    csv.field_size_limit(CELL_BYTES)
    lines = _text_lines(file)
    head = list(islice(lines, _LINES_SEARCHED_FOR_HEADER))
    splits = [
        ((number, separator), next(csv.reader([line[:CELL_BYTES]], delimiter=separator)))
        for number, line in enumerate(head)
        for separator in sorted(",;\t", key=line.count, reverse=True)
    ]
    (skipped, separator), header = _find_header(splits, is_header) or ((0, ","), [])
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    reader = csv.reader(
        chain(head[skipped:], lines), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    start = skipped + 1
    try:
        for cells in reader:
            if _is_filled(cells):
                yield f"{file}, line {start}", cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise cell_too_large(f"{file}, line {start}") from None
        raise InputError(f"{file}, line {start}: {error}. Check its quotes.") from None


def _is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _find_header(rows: list[tuple[Any, list[str]]], is_header: IsHeader) -> Any:
    """Failing that, the first row that looks like one, so that a message can name its columns."""
    rows = [row for row in rows if _is_filled(row[1])]
    known = (
        row
        for place, row in enumerate(rows)
        if is_header(row[1]) and not any(_is_row_of(row[1], above) for _, above in rows[:place])
    )
    wide = (row for row in rows if sum(map(bool, row[1])) > 1)
    return next(chain(known, wide, rows), None)


def _is_row_of(header: list[str], cells: list[str]) -> bool:
    """Under such a line, a `header` is only a row of data that has a column's name in a cell."""
    return len(cells) == len(header) and sum(map(bool, cells)) > max(2, len(cells) // 2)


def _text_lines(file: Address) -> Iterator[str]:
    try:
        with file.open_text() as text:
            for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
                if len(line) == _LONGEST_LINE:
                    raise cell_too_large(f"{file}, line {number}")
                yield line
    except UnicodeDecodeError:
        raise _not_utf_8(file) from None


def _not_utf_8(file: Address) -> InputError:
    return InputError(f"{file} is not UTF-8 text. Save it again as UTF-8.")


def _sheet_lines(file: Address, is_header: IsHeader, wanted: str | None) -> Iterator[Line]:
    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        if wanted and wanted not in book.sheet_names:
            raise InputError(f"{file} has no sheet '{wanted}'. {suggest(wanted, book.sheet_names)}")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {name: _sheet_rows(book, name) for name in ([wanted] if wanted else shown)}
    except CalamineError as error:
        raise InputError(f"{file} is not a whole xlsx file ({error}). Save it again.") from None
    headers = {
        name: header
        for name, rows in sheets.items()
        if (header := _find_header(rows[:_LINES_SEARCHED_FOR_HEADER], is_header))
    }
    names = [name for name, (_, cells) in headers.items() if is_header(cells)]
    if len(names) > 1:
        raise InputError(f"{file} has questions in the sheets {names}. Name one with --sheet.")
    for name in names or list(headers)[:1]:
        for number, cells in sheets[name][headers[name][0] - 1 :]:
            if _is_filled(cells):
                yield f"{file}, sheet '{name}', line {number}", cells


def _sheet_rows(book: CalamineWorkbook, name: str) -> list[tuple[int, list[str]]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows = sheet.to_python(skip_empty_area=False)
    # A cell that is merged downwards belongs to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return [(number, list(map(_as_shown, row))) for number, row in enumerate(rows, start=1)]


def _as_shown(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)


def _under_header(lines: Iterator[Line]) -> Iterator[Record]:
    place, header = next(lines, ("", []))
    header = [name.strip() for name in header]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{place}: two columns are named '{repeated[0]}'. Rename one.")
    names = [name or f"column_{number}" for number, name in enumerate(header, start=1)]
    unnamed = [name for name, given in zip(names, header, strict=True) if not given]
    fewest = max((number for number, name in enumerate(header, start=1) if name), default=0)
    for place, cells in lines:
        # A short row is not padded: its label could slide into a choice's column.
        if len(cells) < fewest or _is_filled(cells[len(names) :]):
            fault = (
                f"there are {len(cells)} cells, and the header has {len(names)} "
                "(quote cells that hold commas, and keep the commas of blank ones)"
            )
            yield Record(place, {"cells": cells}, fault=fault)
            continue
        values = dict(zip(names, cells, strict=False))
        for name in unnamed:
            if not values.get(name):
                values.pop(name, None)
        yield Record(place, values)


def _json_lines(file: Address) -> Iterator[Record]:
    for number, line in enumerate(_text_lines(file), start=1):
        if not line.strip():
            continue
        place = f"{file}, line {number}"
        try:
            yield _json_record(place, _JSON.decode(line))
        except json.JSONDecodeError as error:
            fault = f"{error.msg} at character {error.pos + 1} (put one JSON object on each line)"
            yield Record(place, {"text": line}, fault=fault)


def _json(file: Address) -> Iterator[Record]:
    try:
        with file.open_text() as text:
            items = _JSON.decode(text.read())
    except UnicodeDecodeError:
        raise _not_utf_8(file) from None
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # As the datasets library saves .json.
            return _json_lines(file)
        raise InputError(f"{file}, line {error.lineno}: {error.msg}. Correct its JSON.") from None
    if isinstance(items, dict):
        tables = [part for part in items.values() if part and isinstance(part, list)]
        wrapped = len(tables) == 1 and isinstance(tables[0][0], dict)
        items = tables[0] if wrapped else [items]
    if not isinstance(items, list):
        raise InputError(f"{file} is not a list. Write a JSON list with an object for each row.")
    return (_json_record(f"{file}, item {number}", item) for number, item in enumerate(items, 1))


def _json_record(place: str, item: object) -> Record:
    if isinstance(item, dict):
        return Record(place, item)
    return Record(place, {"value": item}, fault="this is not a JSON object")


def _parquet(file: Address) -> Iterator[Record]:
    try:
        with file.open() as stream:
            parquet = pq.ParquetFile(stream)
            types = parquet.schema_arrow
            rows = (row for batch in parquet.iter_batches(4096) for row in batch.to_pylist())
            for number, values in enumerate(rows, start=1):
                yield Record(f"{file}, row {number}", values, types)
    except pa.ArrowInvalid as error:
        raise InputError(f"{file} is not a whole Parquet file ({error}). Write it again.") from None
