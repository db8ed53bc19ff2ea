"""A blind sheet on which people rate explanations from 0 to 3, and reading it back."""

from collections.abc import Iterable
from statistics import fmean

from cage_ray.data.files import read_records
from cage_ray.data.schema import Row
from cage_ray.data.spreadsheets import to_csv
from cage_ray.errors import InputError
from cage_ray.store.address import Address
from cage_ray.store.manifest import digest

_RATINGS = ("0", "1", "2", "3")


def _item(row: Row) -> str:
    """Hides the id, and ties a rating to the very text that was rated."""
    return f"item-{digest([row['id'], row['explanation']])[:10]}"


def rating_sheet(rows: Iterable[Row]) -> bytes:
    header = ["item", "context", "choices", "explanation", "rating"]
    lines = (
        [_item(row), row["context"], " | ".join(row["choices"]), row["explanation"], ""]
        for row in rows
    )
    return to_csv([header, *lines])


def _is_header(names: list[str]) -> bool:
    return "item" in [name.strip().lower() for name in names]


def read_ratings(file: Address, rows: Iterable[Row]) -> list[float]:
    """Each rated item's mean over its raters, whose columns' names start with `rating`."""
    items, by_item = set(map(_item, rows)), {}
    for place, values, _, fault in read_records(file, _is_header):
        cells = {name.lower(): str(v).strip() for name, v in values.items() if v is not None}
        item = cells.get("item")
        if fault or item not in items or item in by_item:
            cause = fault or f"the item {item!r} repeats, or is not one of these explanations"
            raise InputError(f"{place}: {cause}. Give the sheet that was written for this data.")
        given = [cell for name, cell in cells.items() if name.startswith("rating") and cell]
        if wrong := [cell for cell in given if cell not in _RATINGS]:
            raise InputError(f"{place}: the rating {wrong[0]!r} is not 0, 1, 2 or 3. Correct it.")
        by_item[item] = given
    if not any(by_item.values()):
        raise InputError(f"{file} has no ratings yet. Have people fill in its column 'rating'.")
    return [fmean(map(int, given)) for given in by_item.values() if given]
