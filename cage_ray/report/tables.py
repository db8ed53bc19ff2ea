"""Results as tables for a terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from cage_ray.stages.settings import Evaluate


def print_stage(results: dict[str, Any]) -> None:
    _print(["result", "value"], [[name, _cell(value)] for name, value in results.items()])


def print_recipe(results: dict[str, Any]) -> None:
    stages = results["stages"]
    _print(
        ["stage", "command", "status", "seconds", "key"],
        [
            [name, *(_cell(stage[part]) for part in ("stage", "status", "seconds", "key"))]
            for name, stage in stages.items()
        ],
    )
    evaluations = [
        [name, *(_cell(stage["results"][metric]) for metric in Evaluate.metrics)]
        for name, stage in stages.items()
        if stage["stage"] == "evaluate" and stage["results"]
    ]
    if evaluations:
        _print(["evaluation", *Evaluate.metrics], evaluations)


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
    return "-" if value is None else str(value)


def _print(header: list[str], rows: list[list[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    # Wide, so that nothing is cut short in a job's log.
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)
