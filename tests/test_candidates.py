"""Choosing among drawn explanations, and explaining every choice."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import SAMPLE, generate_alone, read, run, write_rows

import cage_ray
from cage_ray.errors import InputError
from cage_ray.models.explainer import Explained
from cage_ray.stages.candidates import Chooser
from cage_ray.stages.choices import ChoiceTemplates
from cage_ray.stages.inputs import Outline

STATEMENT = "He drinks a stone."
NO_REASONS = ["He drinks a stone.", "drinks a stone", "He does not drink a stone.", ""]
ROWS = [{name: value for name, value in row.items() if name != "row"} for row in SAMPLE[:12]]


def chosen(texts, how="consensus", cut_off=()):
    drawn = [Explained(t, "length" if t in cut_off else "stop", None, None, False) for t in texts]
    [made] = Chooser(how, Outline(None), [], None).choose([{"context": STATEMENT}], [drawn], None)
    return made.explanation


def test_consensus_is_the_whole_reason_most_like_the_others():
    texts = ["cats bark", "stone is hard", "stone is too hard", "rock is hard", "", ""]
    assert chosen(texts) == "stone is hard"
    assert chosen(texts, "first") == "cats bark"
    assert chosen(texts, cut_off=["stone is hard"]) in ("stone is too hard", "rock is hard")
    assert chosen(["", "", STATEMENT]) == STATEMENT
    assert chosen(["", ""]) == ""


@given(st.lists(st.sampled_from(NO_REASONS), max_size=12), st.integers(0, 12))
def test_one_reason_beats_any_number_of_copies(texts, place):
    texts.insert(place, "Rock is solid.")
    assert chosen(texts) == "Rock is solid."


def test_a_users_own_candidates_column_is_only_a_field():
    memory = {"question": "{candidates}", "option": "{choice}", "picks": "label"}
    row = {"candidates": "7", "choices": ["a", "b", "c"], "label": 0}
    assert ChoiceTemplates.of(memory).render_row(row) == (["7"], ["a", "b", "c"], 0)


@pytest.fixture(scope="module")
def classifier(ray_cluster, tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier")
    run("train-classifier", "sample:train", model=tiny_model("roberta"), limit=8, out=out)
    return out


def test_a_classifier_chooses_as_it_would_predict(tiny_model, classifier, tmp_path):
    data = write_rows(tmp_path / "q.jsonl", [{"context": row["context"]} for row in ROWS])
    values = {"model": tiny_model("gpt2"), "temperature": 1, "samples": 5, "choose": "classifier"}
    values |= {"classifier": classifier, "precision": "fp32", "max_new_tokens": 100}
    run("explain", data, out=tmp_path / "out", **values)
    rows = read(tmp_path / "out")
    questions = [
        {"context": row["context"], "choices": [*filter(None, row["candidates"])]} for row in rows
    ]
    data = write_rows(tmp_path / "choices.jsonl", questions)
    run("predict", data, model=classifier, precision="fp32", out=tmp_path / "predicted")
    picked = [row["choices"][row["prediction"]] for row in read(tmp_path / "predicted")]
    assert [row["explanation"] for row in rows] == picked
    assert picked != [question["choices"][0] for question in questions]
    with pytest.raises(InputError, match="classifier"):
        other = values | {"classifier": tiny_model("roberta")}
        run("explain", tmp_path / "q.jsonl", out=tmp_path / "out", **other)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"choose": "classifier"}, "go together"),
        ({"classifier": "bert"}, "go together"),
        ({"choose": "classifier", "classifier": "bert"}, "has not been trained to pick"),
        ({"choose": "classifier", "classifier": "bert", "samples": 1}, "Give --samples"),
        ({"each_choice": True}, "is the same for every choice"),
    ],
)
def test_settings_that_cannot_work_are_refused(tiny_model, tmp_path, values, message):
    values = {"temperature": 1, "samples": 2} | values
    if "classifier" in values:
        values["classifier"] = tiny_model("bert")
    with pytest.raises(InputError, match=message):
        run("explain", "sample:dev", model=tiny_model("gpt2"), out=tmp_path / "out", **values)


def test_each_choice_gets_its_own_explanation_and_keeps_it(
    ray_cluster, tiny_model, command, tmp_path
):
    rows = [row | {"choices": [*row["choices"], "else"][: 3 + n % 2]} for n, row in enumerate(ROWS)]
    data, model = write_rows(tmp_path / "q.jsonl", rows), tiny_model("gpt2")
    status, printed = command(
        f"explain {data} --model {model} --each-choice --prompt {{context}}{{answer}} --limit 12 "
        f"--precision fp32 --max-new-tokens 8 --out {tmp_path}/each"
    )
    assert (status, printed.count("\nchoice: ")) == (0, 42)
    pairs = [(row["context"], choice) for row in rows for choice in row["choices"]]
    expected = dict(zip(pairs, generate_alone(model, list(map("".join, pairs)), 8), strict=True))
    run("prepare", tmp_path / "each", keep_choices=2, out=tmp_path / "fewer")
    for row in read(tmp_path / "each") + read(tmp_path / "fewer"):
        assert row["candidates"] == [expected[row["context"], c] for c in row["choices"]]
    with pytest.raises(InputError, match="Only some parts"):
        run("prepare", [tmp_path / "each", data], out=tmp_path / "mixed")

    cage_ray.export(tmp_path / "each", out=tmp_path / "each.csv")
    with (tmp_path / "each.csv").open(encoding="utf-8-sig", newline="") as file:
        assert "candidate_d" in next(csv.reader(file))

    trained = tmp_path / "classifier"
    run("train-classifier", tmp_path / "each", model=tiny_model("bert"), epochs=1, out=trained)
    with pytest.raises(InputError, match="Run explain --each-choice"):
        run("predict", data, model=trained, out=tmp_path / "unexplained")
    run("predict", tmp_path / "each", model=trained, out=tmp_path / "with")
    run("predict", tmp_path / "each", model=trained, option="{choice}", out=tmp_path / "without")
    assert read(tmp_path / "with")[0]["scores"] != read(tmp_path / "without")[0]["scores"]
