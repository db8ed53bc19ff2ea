"""The files that a run leaves for people: results, tables and the report."""

from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template

from cage_ray.report import plots
from cage_ray.report.markup import as_latex, as_markdown
from cage_ray.report.tables import Results, all_tables, examples_table
from cage_ray.store.address import Address
from cage_ray.store.manifest import EXAMPLES, HISTORY, RESULTS

REPORT = "report.html"


def with_examples(table: dict[str, Any], stages: dict[str, Any], out: Address) -> dict[str, Any]:
    if "examples_of" not in table:
        return table
    return table | {"examples": _stage_file(stages.get(table["examples_of"]), out, EXAMPLES) or []}


def _stage_file(stage: dict[str, Any] | None, out: Address, name: str) -> Any:
    return stage and stage["results"] and (out.follow(stage["out"]) / name).read_json()


def write_report(results: Results, out: Address, folders: list[Address]) -> None:
    tables = all_tables(results)
    texts = {
        "tables.md": as_markdown(tables),
        "tables.tex": as_latex(tables),
        REPORT: _page(results, out),
    }
    for folder in folders:
        for name, text in texts.items():
            (folder / name).write(text.encode())
        (folder / RESULTS).write_json(results)


def _page(results: Results, out: Address) -> str:
    curves, examples = {}, []
    for name, stage in results["stages"].items():
        if stage["stage"].startswith("train") and (history := _stage_file(stage, out, HISTORY)):
            curves[name] = plots.loss_curve(history)
        elif stage["stage"] == "evaluate" and not stage["results"]["comparison"]:
            title = f"{name} (oracle)" if stage["results"]["oracle"] else name
            examples.append(examples_table(title, _stage_file(stage, out, EXAMPLES)))
    source = (Path(__file__).parent / REPORT).read_text(encoding="utf-8")
    page = Template(source, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    tables = [(table, plots.interval_marks(table.figures)) for table in all_tables(results)]
    return page.render(results=results, tables=tables, curves=curves, examples=examples)
