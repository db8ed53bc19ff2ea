"""Results as tables for a terminal."""

import re
from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from cage_ray.data.questions import Questions
from cage_ray.data.schema import QUESTION, explains_each_choice, is_from_a_stage
from cage_ray.report.tables import measured_tables

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_ROWS_SHOWN = 5


def print_stage(results: dict[str, Any]) -> None:
    _print(["result", "value"], list(_flattened(results)))


def _flattened(results: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for name, value in results.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield [prefix + name, _cell(value)]


def print_preview(explained: Questions, results: dict[str, Any]) -> None:
    has_candidates = is_from_a_stage(explained.summary.schema, "candidates")
    for row in explained.table().to_pylist():
        print_text(f"id:          {row['id']}")
        if explains_each_choice(explained.summary.schema):
            for choice, text in zip(row["choices"], row["candidates"], strict=True):
                print_text(f"choice:      {choice}\nexplanation: {text}")
        else:
            print_text(f"prompt:      {row['prompt']}")
            for text in row["candidates"] if has_candidates else ():
                print_text(f"candidate:   {text}")
            print_text(f"explanation: {row['explanation']}")
        print()
    if (seconds := results.get("estimated_seconds_for_all")) is not None:
        time = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{seconds} s"
        time = f"{seconds / 3600:.1f} hours" if seconds > 5400 else time
        print(f"At this pace, all {results['rows_in_all']:,} rows would take about {time}.")


def print_data(questions: Questions) -> None:
    data = questions.summary
    counts = ("rows", "labelled", "with_choices", "with_references", "most_choices")
    others = [name for name in data.schema.names if name not in QUESTION.names]
    print_stage({name: getattr(data, name) for name in counts} | {"other_columns": others})
    rows = next(questions.tables()).slice(0, _ROWS_SHOWN).to_pylist()
    for row in rows:
        if row["label"] is not None:
            row["label"] = f"{row['label']} ({row['choices'][row['label']]})"
    header = [name for name in QUESTION.names if name != "row" and any(r[name] for r in rows)]
    _print(header, [[str(row[name])[:500] for name in header] for row in rows])


def print_recipe(results: dict[str, Any]) -> None:
    _print(
        ["stage", "command", "status", "seconds", "key"],
        [
            [name, *(_cell(stage[part]) for part in ("stage", "status", "seconds", "key"))]
            for name, stage in results["stages"].items()
        ],
    )
    if any(stage["status"] == "would run" for stage in results["stages"].values()):
        return
    for table in measured_tables(results):
        print_text(table.title)
        _print(table.header, table.rows)
        for text in table.footnotes:
            print_text(f"{text}\n")


def print_status(status: dict[str, Any]) -> None:
    def row(name: str, stage: dict[str, Any]) -> list[str]:
        progress = f"{stage['done'] or 0}/{stage['total']} {stage['unit']} {stage['note']}"
        return [
            name,
            stage["state"],
            progress if stage["total"] else "-",
            _cell(stage["heartbeat"]),
        ]

    if status["stages"]:
        rows = [row(name, stage) for name, stage in status["stages"].items()]
        _print(["stage", "state", "progress", "heartbeat"], rows)
    print(f"{status['run_id'] or 'The run'}: {status['state']}, as of {status['heartbeat']}")
    if status["cause"]:
        print(status["cause"])


def print_differences(results: dict[str, Any]) -> None:
    if not results["changes"]:
        print("Nothing changed.")
        return
    parts = ["stage", "kind", "name", "first", "second"]
    # In full, as rounding could make a change look like none.
    _print(parts, [[str(change[part]) for part in parts] for change in results["changes"]])


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "-"
    return "-" if value is None else str(value)


def _visible(text: str) -> str:
    """Data must not drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def print_text(text: str) -> None:
    print(_visible(text))


def _print(header: list[str], rows: list[list[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(_visible, row))
    # Wide, so that nothing is cut short in a job's log.
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)
