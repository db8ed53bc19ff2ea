"""Results as tables for a terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_METRICS = ("rows", "accuracy", "bleu", "bleu_comve", "perplexity")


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
        [name, *(_cell(stage["results"][metric]) for metric in _METRICS)]
        for name, stage in stages.items()
        if stage["stage"] == "evaluate" and stage["results"]
    ]
    if evaluations:
        _print(["evaluation", *_METRICS], evaluations)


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
