"""A run's results as tables of text, which every kind of output then lays out in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Results = dict[str, Any]
NOT_RUN = "not run"

_CONTROLS = {
    "chance": "Chance",
    "named_choice": "Picking the named choice",
    "copy_bleu": "Copying, sacreBLEU",
    "copy_bleu_comve": "Copying, ComVE BLEU",
}
_FLAWS = ("of", "empty", "repeated", "cut_off", "copied", "negated")


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    footnotes: list[str] = field(default_factory=list)
    figures: Sequence[dict[str, Any]] = ()
    """One for each row, where the table can be plotted."""


def number(value: float | None, measure: str = "") -> str:
    style = "+.1f" if measure.endswith("_gain") else ".2f" if measure == "rating" else ".1f"
    return "" if value is None else format(value, style)


def span(interval: Sequence[float] | None, measure: str = "") -> str:
    return " to ".join(number(end, measure) for end in interval or ())


def count(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def main_tables(results: Results) -> list[Table]:
    return [
        _figures(table["title"], table["figures"])
        if "figures" in table
        else examples_table(table["title"], table["examples"], table["changes"])
        for table in results["tables"]
    ]


def measured_tables(results: Results) -> list[Table]:
    """Without the lines that have not run, among which a part's few figures would be lost."""
    kept = []
    for table in results["tables"]:
        figures = [figure for figure in table.get("figures", []) if figure["notes"] != [NOT_RUN]]
        if any(figure["stage"] for figure in figures):
            kept.append(table | {"figures": figures})
        elif table.get("examples"):
            kept.append(table)
    return main_tables({"tables": kept})


def all_tables(results: Results) -> list[Table]:
    return main_tables(results) + [table for table in _checks(results["stages"]) if table.rows]


def _figures(title: str, figures: list[dict[str, Any]]) -> Table:
    changes = list(dict.fromkeys("; ".join(f["changes"]) for f in figures if f["changes"]))
    rows = []
    for figure in figures:
        measure, notes = figure["measure"], list(figure["notes"])
        if figure["changes"]:
            notes.append(f"changed ({changes.index('; '.join(figure['changes'])) + 1})")
        numbers = [number(figure[name], measure) for name in ("published", "value")]
        sizes = [count(figure[name]) for name in ("rows", "seeds")]
        rows.append(
            [figure["label"], *numbers, span(figure["interval"], measure), *sizes, "; ".join(notes)]
        )
    header = ["", "Published", "Measured", "95% interval", "Rows", "Seeds", "Notes"]
    if all(figure["published"] is None for figure in figures):
        for cells in (header, *rows):
            del cells[1]
    footnotes = [f"({place}) Run with {text}" for place, text in enumerate(changes, start=1)]
    return Table(title, header, rows, footnotes, figures)


def examples_table(
    title: str, examples: list[dict[str, Any]], changes: Sequence[str] = ()
) -> Table:
    if not examples:
        return Table(title, ["Notes"], [[NOT_RUN]])
    shown = [
        {
            "Question": " ".join(filter(None, [row["context"], row["lead_in"]])),
            "Choices": " / ".join(row["choices"]),
            "Right": _choice(row, "label"),
            "Predicted": _choice(row, "prediction"),
            "Explanation": row.get("explanation") or "",
            "Published": str(row.get("published") or ""),
            "References": " / ".join(row["references"]),
        }
        for row in examples
    ]
    header = [name for name in shown[0] if any(row[name] for row in shown)]
    footnotes = [f"Run with {'; '.join(changes)}"] if changes else []
    return Table(title, header, [[row[name] for name in header] for row in shown], footnotes)


def _choice(row: dict[str, Any], column: str) -> str:
    return dict(enumerate(row["choices"])).get(row.get(column, -1), "")


def _checks(stages: dict[str, Any]) -> Iterator[Table]:
    done = {name: stage["results"] for name, stage in stages.items() if stage["results"]}
    titled = {f"{name} (oracle)" if r.get("oracle") else name: r for name, r in done.items()}
    scored = {name: r for name, r in titled.items() if "controls" in r and not r["comparison"]}
    yield Table(
        "Controls, which use no model",
        ["Stage", "Control", "Score", "95% interval", "Rows"],
        [
            [name, _CONTROLS[kind], number(one["value"]), span(one["interval"]), count(one["rows"])]
            for name, results in scored.items()
            for kind, one in results["controls"].items()
        ],
    )
    yield Table(
        "Explanations",
        ["Stage", "All", "Empty", "Repeated", "Cut off", "Copied", "Negated"],
        [
            [name, *(count(results["explanations"][flaw]) for flaw in _FLAWS)]
            for name, results in scored.items()
            if results["explanations"]
        ],
    )
    yield Table(
        "Inputs",
        ["Stage", "All", "Truncated", "Dev rows that are also in train"],
        [
            [
                name,
                count(results.get("rows") or results["examples"]),
                count(results["truncated"]),
                count(results.get("rows_shared_with_dev")),
            ]
            for name, results in titled.items()
            if "truncated" in results
        ],
    )
