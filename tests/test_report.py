"""Loops, conditions and overrides in recipes, and the report that a run leaves."""

import json
import os
from html.parser import HTMLParser

import pytest
from tiny import read, write_rows

import cage_ray
from cage_ray.errors import InputError
from cage_ray.recipes.figures import tables
from cage_ray.recipes.recipe import Recipe
from cage_ray.report.terminal import print_recipe

HOSTILE = r"<script>alert(1)</script> | $x_1$ & {{ 7*7 }} \input{a}"
RECIPE = """
title: <b>A test</b>
variables: {data: "sample:dev", seeds: [0, 1], extra: false}
for_each:
  arm:
    human: {from: references}
    mixed: {from: shuffled}
  seed: $seeds
defaults:
  evaluate: {over: seed, controls: true}
stages:
  start: {run: prepare, data: $data, explanations: references}
  text: {run: prepare, data: $start, explanations: $arm.from, seed: $seed}
  score: {run: evaluate, data: $text}
  gain: {run: evaluate, data: $text.human, against: $text.mixed}
  spare: {run: prepare, when: $extra, data: $start}
  spare-score: {run: evaluate, data: $spare}
report:
  Scores:
    Human: [score.human/bleu, 99]
    Mixed: score.mixed/bleu
    Gain: gain/bleu_gain
    Spare: [spare-score/bleu, 4.1]
    People: [null, 7]
  Examples: score.human
"""


@pytest.fixture
def follow(tmp_path):
    def follow(text=RECIPE, only=(), **values):
        (tmp_path / "recipe.yaml").write_text(text)
        return cage_ray.run(tmp_path / "recipe.yaml", out=tmp_path / "out", set=values, only=only)

    return follow


def ran(result):
    return [name for name, stage in result.results["stages"].items() if stage["status"] == "ran"]


def test_adding_a_seed_runs_only_the_new_one(follow):
    assert ran(follow(only="score.mixed")) == [
        "start",
        "text.mixed.0",
        "text.mixed.1",
        "score.mixed",
    ]
    assert ran(follow()) == ["text.human.0", "text.human.1", "score.human", "gain"]
    assert ran(follow(seeds="0,1,2")) == [
        "text.human.2",
        "text.mixed.2",
        "score.human",
        "score.mixed",
        "gain",
    ]
    assert ran(follow(extra=True)) == ["spare", "spare-score"]


def test_a_run_in_parts_reports_every_part_that_still_holds(follow):
    def measured(result):
        return [line["value"] is not None for line in result.results["tables"][0]["figures"][:3]]

    assert measured(follow(only="score.mixed")) == [False, True, False]
    assert measured(follow(only="score.human")) == [True, True, False]
    assert measured(follow(only="score.human", **{"start.limit": 40})) == [True, False, False]


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("start", set()),
        ("score.mixed", {"Scores", "Mixed", "People"}),
        ("score.human", {"Scores", "Human", "People", "Examples"}),
    ],
)
def test_a_terminal_shows_only_the_lines_that_ran(follow, capsys, only, expected):
    print_recipe(follow(only=only).results)
    lines = {"Scores", "Human", "Mixed", "Gain", "Spare", "People", "Examples"}
    assert lines & set(capsys.readouterr().out.split()) == expected


def test_a_part_runs_when_an_earlier_parts_file_is_gone(follow, tmp_path):
    data = write_rows(tmp_path / "q.jsonl", [{"context": "Why?"}])
    recipe = f"""
    stages:
      first: {{run: prepare, data: {data}}}
      second: {{run: prepare, data: "sample:dev"}}
    """
    follow(recipe, only="first")
    (tmp_path / "q.jsonl").unlink()
    assert list(follow(recipe, only="second").results["stages"]) == ["second"]


def test_a_figure_has_its_interval_rows_seeds_notes_and_changes(follow, tmp_path):
    result = follow(**{"start.limit": 40})
    human, mixed, gain, spare, people = result.results["tables"][0]["figures"]
    assert (human["published"], round(human["value"]), human["notes"]) == (99, 100, ["oracle"])
    assert mixed["interval"][0] <= mixed["value"] < mixed["interval"][1]
    assert (mixed["rows"], mixed["seeds"], mixed["changes"]) == (40, 2, ["start.limit=40"])
    assert gain["notes"] == ["oracle", "verdict: helps"]
    assert (spare["value"], spare["notes"], people["notes"]) == (
        None,
        ["not run"],
        ["published only"],
    )
    stored = (tmp_path / "out/results.json").read_text()
    assert json.loads(stored) == result.results
    assert str(tmp_path) not in stored
    assert "| Spare | 4.1 |  |  |  |  | not run |" in (tmp_path / "out/tables.md").read_text()
    assert len(read(tmp_path / "out/text.mixed.1")) == 40


def test_a_report_gives_the_shares_of_copies_and_negations(follow, tmp_path):
    texts = ["Fish fly.", "Fish do not fly.", "Fish cannot fly.", "Fish have no wings."]
    rows = [{"context": "Fish fly.", "explanation": text} for text in texts]
    data, again = (write_rows(tmp_path / name, rows) for name in ("q.jsonl", "again.jsonl"))
    recipe = f"""
    stages:
      score: {{run: evaluate, data: {data}, controls: true}}
      seeds: {{run: evaluate, data: [{data}, {again}], controls: true}}
    report:
      Shares: {{Copies: score/copied, Negations: score/negated, Two seeds: seeds/negated}}
    """
    copies, negations, seeds = follow(recipe).results["tables"][0]["figures"]
    assert [(line["value"], line["rows"]) for line in (copies, negations)] == [(25, 4), (50, 4)]
    assert (seeds["value"], seeds["rows"], seeds["interval"]) == (50, 4, negations["interval"])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name in ("href", "src")}
        self.ids |= {f"#{value}" for name, value in attributes if name == "id"}

    def handle_data(self, text):
        self.text += text


def test_data_stays_text_in_every_kind_of_report(follow, tmp_path):
    rows = [{"context": HOSTILE, "references": [f"{HOSTILE} {n}"]} for n in range(3)]
    follow(data=write_rows(tmp_path / "<i>.jsonl", rows))
    page = Page((tmp_path / "out/report.html").read_text())
    assert HOSTILE in page.text
    assert not page.tags & {"script", "b", "i"}
    assert "circle" in page.tags
    assert page.links and page.links <= page.ids
    markdown, latex = ((tmp_path / f"out/tables.{kind}").read_text() for kind in ("md", "tex"))
    assert r"\<script\>alert(1)\</script\> \| \$x\_1\$ \& {{ 7\*7 }} \\input{a}" in markdown
    assert r"\$x\_1\$ \& \{\{ 7{*}7 \}\} \textbackslash{}input\{a\}" in latex


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("$arm.from", "$arm.form", "no field 'form'"),
        ("$text.mixed", "$text.mixd", "Did you mean 'mixed'"),
        ("over: seed", "over: seeds", "not in for_each"),
        ("[0, 1]", "[0, 0]", "a value twice"),
        ("[0, 1]", "[../up]", "words or whole numbers"),
        ('"sample:dev"', "$data", "stands for itself"),
        ('"sample:dev"', "null", "Give --set data=FILE"),
        ("  evaluate: {", "  evalute: {", "Did you mean 'evaluate'"),
        ("score.mixed/bleu", "score.mixd/bleu", "Did you mean 'score.mixed'"),
        ("bleu_gain", "blue_gain", "Did you mean 'bleu_gain'"),
        ("[null, 7]", "[7]", "write the line 'People'"),
    ],
)
def test_a_mistake_is_found_before_any_work(follow, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        follow(RECIPE.replace(old, new))
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not os.environ.get("CAGE_RAY_DATA"), reason="needs the public data sets")
@pytest.mark.parametrize("recipe", ["swagex", "cage", "best"])
def test_every_stage_of_a_papers_recipe_passes_its_checks(tiny_model, tmp_path, recipe):
    values = {"encoder": tiny_model("bert"), "decoder": tiny_model("gpt2"), "seeds": [0, 1]}
    if recipe != "best":
        values |= dict.fromkeys(["swag_train", "swag_val"], "sample:dev")
    if recipe == "cage":
        theirs = write_rows(tmp_path / "q.jsonl", [read("sample:dev")[0] | {"gpt-theirs": "x"}])
        values |= dict.fromkeys(["story_train", "story_test", "theirs_train", "theirs_dev"], theirs)
        values |= {"out_of_fold": True, "folds": 2}
    results = cage_ray.run(recipe, out=tmp_path / "out", set=values, dry_run=True).results
    figures = [figure for table in results["tables"] for figure in table.get("figures", ())]
    assert {figure["stage"] for figure in figures} - {None} <= results["stages"].keys()


@pytest.mark.parametrize(("recipe", "models"), [("swagex", 15), ("cage", 28), ("best", 10)])
def test_a_papers_recipe_needs_no_override(recipe, models):
    planned = Recipe(recipe)
    assert sum(step.settings.stage.startswith("train") for step in planned.steps.values()) == models
    notes = {n for t in tables(planned, {}) for f in t.get("figures", ()) for n in f["notes"]}
    assert notes - {"published only"} == {"not run"}


def test_compare_never_explains_a_row_with_a_model_that_trained_on_it():
    steps = Recipe("compare", ["data=sample:dev"]).steps
    assert "cos-e" not in steps
    assert steps["explainer"].needs == {"train"}
    for half in "01":
        assert steps[f"explained-part.{half}"].needs == {
            f"one-half.{half}",
            f"half-explainer.{half}",
        }
        assert steps[f"half-explainer.{half}"].needs == {f"other-half.{half}"}
        assert steps[f"other-half.{half}"].settings.without_fold == int(half)
