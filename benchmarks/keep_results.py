"""Keeps a run of a shipped recipe under results/, and writes docs/results.md from all of those."""

import json
import shutil
from pathlib import Path

import cyclopts

from cage_ray.report.markup import as_markdown
from cage_ray.report.tables import NOT_RUN, main_tables

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/results.md"
RECIPES = ("best", "swagex", "cage")
OPENING = """# Results

`benchmarks/keep_results.py` writes this page from [results/](../results). The
[papers](papers.md) and [best](best.md) pages say how to repeat a figure, and what to make of it.
"""


def best_of(figures):
    """Of several runs' figures for one line: one that ran, the most seeds, the fewest changes."""
    ran = [figure for figure in figures if figure["notes"] != [NOT_RUN]] or figures
    return max(ran, key=lambda f: (f["value"] is not None, f["seeds"] or 0, -len(f["changes"])))


def merged(runs):
    tables = []
    for alike in zip(*(run["tables"] for run in runs), strict=True):
        if "figures" in alike[0]:
            lines = zip(*(table["figures"] for table in alike), strict=True)
            tables.append(alike[0] | {"figures": list(map(best_of, lines))})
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
        recipe: best, swagex or cage.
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
