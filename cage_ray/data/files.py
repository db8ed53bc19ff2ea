"""Records from CSV, JSON Lines and Parquet files, read as a stream."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cage_ray.data.schema import Row
from cage_ray.errors import InputError
from cage_ray.store.address import Address

SUFFIXES = (".csv", ".jsonl", ".parquet")
_LONGEST_CSV_CELL = 2**20


class Record(NamedTuple):
    place: str
    """File and line, for messages."""
    values: Row
    types: pa.Schema | None = None
    """The columns' types, where the file states them."""


def read_records(file: Address) -> Iterator[Record]:
    suffix = PurePath(file.path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot read {file}: save it as one of {', '.join(SUFFIXES)}.")
    return {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}[suffix](file)


def read_csv_lines(file: Address) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each line that is not blank."""
    csv.field_size_limit(_LONGEST_CSV_CELL)
    lines = _text_lines(file)
    first = next(lines, "")
    # Spreadsheets in much of the world save with semicolons.
    separator = found[0] if (found := re.search(r"[,;\t] ?", first)) else ","
    reader = csv.reader(
        chain([first], lines),
        delimiter=separator[0],
        skipinitialspace=separator.endswith(" "),
        strict=True,
    )
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield f"{file}, line {reader.line_num}", cells
    except csv.Error as error:
        raise InputError(
            f"{file}, line {reader.line_num}: {error}. Check its quotes and commas."
        ) from None


def _text_lines(file: Address) -> Iterator[str]:
    try:
        with file.open_text() as text:
            yield from text
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None


def _csv(file: Address) -> Iterator[Record]:
    lines = read_csv_lines(file)
    place, header = next(lines, ("", []))
    header = [name.strip() for name in header]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{place}: two columns are named '{repeated[0]}'. Rename one.")
    names = [name or f"column_{number}" for number, name in enumerate(header, start=1)]
    for place, cells in lines:
        if len(cells) != len(names):
            raise InputError(
                f"{place} has {len(cells)} cells, and the header has {len(names)}. "
                "Put the header first, and quote cells that hold commas."
            )
        yield Record(place, dict(zip(names, cells, strict=True)))


def _json_lines(file: Address) -> Iterator[Record]:
    for number, line in enumerate(_text_lines(file), start=1):
        if not line.strip():
            continue
        place = f"{file}, line {number}"
        try:
            values = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{place}: {error.msg}. Put one JSON object on each line.") from None
        if not isinstance(values, dict):
            raise InputError(f"{place} is not an object. Put one JSON object on each line.")
        yield Record(place, values)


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
