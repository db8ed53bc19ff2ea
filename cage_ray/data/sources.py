"""What DATA names: a catalogue entry, a file, a folder of files, or a stage's output."""

import difflib
from collections.abc import Iterator
from functools import partial

from cage_ray.data.catalogue import catalogue_names, find_entry
from cage_ray.data.file_questions import FileQuestions, Reading
from cage_ray.data.files import SUFFIXES, Record, read_records
from cage_ray.data.layouts import is_header, parse_columns
from cage_ray.data.questions import Questions, StoredQuestions
from cage_ray.errors import InputError
from cage_ray.store.address import Address
from cage_ray.store.manifest import latest_output, read_input_manifest

_AS_PUBLISHED = Reading()


def open_questions(
    name: str, limit: int | None = None, reading: Reading = _AS_PUBLISHED
) -> Questions:
    """`reading` applies only to a user's own files."""
    if reading.columns:
        parse_columns(reading.columns)
    if entry := find_entry(name):
        fetched = entry.fetch()
        return FileQuestions(name, fetched, lambda: entry.read(*fetched), limit, _AS_PUBLISHED)
    address = Address.parse(name)
    if address.is_file():
        files = [address]
    elif manifest := read_input_manifest(address := latest_output(address)):
        return StoredQuestions(name, address, manifest, limit)
    else:
        files = _data_files(name, address)

    def records() -> Iterator[Record]:
        for file in files:
            yield from read_records(
                file, partial(is_header, columns=reading.columns), reading.sheet
            )

    return FileQuestions(name, files, records, limit, reading)


def _data_files(name: str, folder: Address) -> list[Address]:
    entries = sorted(folder.entries())
    # Excel keeps a ~$ file beside one that is open.
    files = [file for file in entries if file[0] not in "_.~" and file.lower().endswith(SUFFIXES)]
    if files:
        return [folder / file for file in files]
    if entries:
        raise InputError(f"{name} holds no {', '.join(SUFFIXES)} file. Give a folder that does.")
    nearest = difflib.get_close_matches(name, catalogue_names(), n=1)
    fix = f"Did you mean '{nearest[0]}'?" if nearest else "Check the path."
    raise InputError(f"There is no file, folder or data set named {name}. {fix}")
