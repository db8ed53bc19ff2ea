"""The range that a recipe expects of a stage's result: `expect: {accuracy: [60, 100]}`."""

from collections.abc import Collection, Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cage_ray.errors import InputError, suggest

Ranges = dict[str, tuple[float, float]]


def parse_ranges(value: Any, metrics: Collection[str]) -> Ranges:
    adapter = TypeAdapter(Ranges)
    try:
        # --set gives text.
        ranges = (adapter.validate_json if isinstance(value, str) else adapter.validate_python)(
            value
        )
    except ValidationError:
        raise InputError(
            """'expect' must give ranges. Write it as {"accuracy": [60, 100]}."""
        ) from None
    for name, (lowest, highest) in ranges.items():
        if name not in metrics:
            raise InputError(f"'expect' names '{name}', which it lacks. {suggest(name, metrics)}")
        if not lowest <= highest:
            raise InputError(f"'expect' has an empty range for '{name}'. Put the lower end first.")
    return ranges


def misses(ranges: Ranges, results: dict[str, Any]) -> Iterator[str]:
    """A result that could not be computed is outside every range."""
    for name, (lowest, highest) in ranges.items():
        value = results.get(name)
        if value is None or not lowest <= value <= highest:
            found = "null" if value is None else f"{value:g}"
            yield f"{name} is {found}, and the recipe expects {lowest:g} to {highest:g}."
