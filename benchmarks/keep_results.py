"""Keeps a run of a recipe under results/, and writes docs/results.md from all of those."""

import json
import shutil
from pathlib import Path

import cyclopts

from cage_ray.report.markup import as_markdown
from cage_ray.report.tables import NOT_RUN, main_tables

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/results.md"
RECIPES = ("best", "swagex", "lower_case", "cage")
OPENING = """# Results

`benchmarks/keep_results.py` writes this page from [results/](../results). The
[papers](papers.md) and [best](best.md) pages say how to repeat a figure, and what to make of it.
"""


def training_steps(name, stages):
    stage = stages.get(name, {})
    earlier = sum(training_steps(need, stages) for need in stage.get("needs", []))
    return earlier + stage.get("results", {}).get("steps", 0)


def best_of(figures, runs):
    """Of several runs' figures for one line, the best supported. Its value plays no part."""

    def support(figure, run):
        return (
            figure["notes"] != [NOT_RUN],
            figure["value"] is not None,
            figure["seeds"] or 0,
            -len(figure["changes"]),
            training_steps(figure["stage"], run["stages"]),
        )

    return max(zip(figures, runs, strict=True), key=lambda pair: support(*pair))[0]


def merged(runs):
    tables = []
    for alike in zip(*(run["tables"] for run in runs), strict=True):
        if "figures" in alike[0]:
            lines = zip(*(table["figures"] for table in alike), strict=True)
            tables.append(alike[0] | {"figures": [best_of(line, runs) for line in lines]})
        else:
            tables.append(max(alike, key=lambda table: len(table["examples"])))
    return {"tables": tables}


def page():
    parts = [OPENING]
    for recipe in RECIPES:
        files = sorted((ROOT / "results" / recipe).glob("*.json"))
        runs = [json.loads(file.read_bytes()) for file in files]
        parts += [f"## {runs[0]['title']}\n", as_markdown(main_tables(merged(runs)), level=3)]
    return "\n".join(parts)


def main(recipe: str, out: Path, *, name: str = "results"):
    """Copy a run's results and answer files.

    Args:
        recipe: best, swagex, lower_case or cage.
        out: The run's --out.
        name: Keeps a run with other overrides beside the first.
    """
    kept = ROOT / "results" / recipe
    answers = kept if name == "results" else kept / name
    kept.mkdir(parents=True, exist_ok=True)
    shutil.copy(out / "results.json", kept / f"{name}.json")
    for stage, record in json.loads((out / "results.json").read_bytes())["stages"].items():
        for file in (out / record["out"]).glob("subtask?_answers.csv"):
            (answers / stage).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, answers / stage)
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    cyclopts.run(main)
