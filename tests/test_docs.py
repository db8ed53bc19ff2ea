"""The tutorial's own commands, with tiny models and the sample in place of downloads."""

import csv
import json
import re
import shutil
from pathlib import Path

import keep_results
import openpyxl
import pandas
from tiny import SAMPLE

TUTORIAL = (Path(__file__).parent.parent / "docs/tutorial.md").read_text()
FORMULA = "=1+1 <script>"


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL))


def test_the_tutorial_leads_from_a_spreadsheet_to_a_verdict(
    ray_cluster, tiny_model, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model("gpt2"), "openai-community/gpt2")
    shutil.copytree(tiny_model("roberta"), "FacebookAI/roberta-base")
    book, ids = openpyxl.Workbook(), [f"{99 - number:03}" for number in range(40)]
    book.active.append(["qid", "topic", "stem", *"abcd", "key"])
    for name, row in zip(ids, SAMPLE, strict=False):
        stem, key = f" {FORMULA} {row['context']}", "ABC"[row["label"]]
        book.active.append([name, f"topic {row['row'] % 10}", stem, *row["choices"], None, key])
    book.save("questions.xlsx")

    assignment, *lines = blocks("sh").replace("\\\n", "").splitlines()
    variable, _, columns = assignment.partition("=")
    printed = ""
    for line in lines:
        line = line.replace(f"${variable}", columns).replace("cqa-1.11:train", "sample:dev")
        line = line.replace("run compare", "run compare --set cos_e=sample:dev --set seeds=0,1")
        status, output = command(line.removeprefix("cage-ray "))
        assert status == 0, output
        printed += output
    assert printed.count("My commonsense tells me\n") == 20
    assert "all 40 rows would take about" in printed

    for name in ("explained.csv", "compared.csv"):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        assert [row["id"] for row in rows] == ids
        assert rows[1]["topic"] == "topic 1"
        assert rows[0]["context"].startswith(f"' {FORMULA}")
        assert any(row["explanation"] for row in rows)

    results = json.loads(Path("runs/compare/results.json").read_text())
    for gain in results["tables"][0]["figures"]:
        assert (gain["rows"], gain["seeds"], gain["notes"][0]) == (8, 2, "verdict: inconclusive")
    train, test = (
        set(pandas.read_parquet(f"runs/compare/{results['stages'][part]['out']}")["topic"])
        for part in ("train", "test")
    )
    assert (len(train), len(test), train & test) == (8, 2, set())
    page = Path("runs/compare/report.html").read_text()
    assert (page.count("<polyline"), "<script" in page, "&lt;script&gt;" in page) == (
        7,
        False,
        True,
    )

    notebook = {}
    exec(blocks("python"), notebook)
    assert list(notebook["explained"]["id"]) == ids[:10]


def test_the_results_page_is_made_from_the_kept_results():
    assert keep_results.PAGE.read_text(encoding="utf-8") == keep_results.page()
