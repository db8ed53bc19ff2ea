import pytest
from tiny import snapshot

from cage_ray.errors import InputError
from cage_ray.recipes.planner import run_recipe
from cage_ray.recipes.recipe import Recipe
from cage_ray.store.address import Address

RECIPE = """
variables: {data: "sample:dev"}
stages:
  human: {run: prepare, data: $data, explanations: references}
  mixed: {run: prepare, data: $human, explanations: shuffled}
"""


@pytest.fixture
def follow(tmp_path):
    def follow(*overrides, text=RECIPE, dry_run=False):
        (tmp_path / "recipe.yaml").write_text(text)
        out = Address(str(tmp_path / "out"))
        results = run_recipe(str(tmp_path / "recipe.yaml"), out, overrides, dry_run)
        return [stage["status"] for stage in results["stages"].values()]

    return follow


def test_only_changed_stages_run_and_old_work_stays(follow, tmp_path):
    assert follow(dry_run=True) == ["would run", "would run"]
    assert not (tmp_path / "out").exists()
    assert follow() == ["ran", "ran"]
    before = snapshot(tmp_path / "out")
    assert follow("mixed.seed=1", dry_run=True) == ["reused", "would run"]
    assert snapshot(tmp_path / "out") == before
    assert follow("mixed.seed=1") == ["reused", "ran"]
    assert follow() == ["reused", "reused"]
    assert follow("data=sample:train") == ["ran", "ran"]


@pytest.mark.parametrize(
    ("old", "new", "overrides", "message"),
    [
        ("stages:", "stage:", [], "Did you mean 'stages'"),
        ("explanations: shuffled", "explanation: shuffled", [], "Did you mean 'explanations'"),
        ("run: prepare", "run: prepair", [], "Did you mean 'prepare'"),
        ("$human", "$humane", [], r"Did you mean '\$human'"),
        ("mixed:", "human:", [], "duplicate key"),
        ("mixed:", "runs:", [], "not 'runs'"),
        ("shuffled}", "shuffled, expect: {row: [1, 2]}}", [], "Did you mean 'rows'"),
        ("shuffled}", "shuffled, expect: {rows: 5}}", [], "must give ranges"),
        ("shuffled}", "shuffled, expect: {rows: [2, 1]}}", [], "lower end first"),
        ("", "", ["dat=x"], "Did you mean 'data'"),
        ("", "", ["mixd.seed=1"], "Did you mean 'mixed'"),
        ("", "", ["mixed.sed=1"], "Did you mean 'seed'"),
        ("", "", ["mixed.seed=soon"], "'seed' cannot be 'soon'"),
        ("", "", ["mixed.data=absent.csv"], "no file, folder or data set named absent.csv"),
        ("", "", ["human.explanations=keep"], "'mixed'.*no explanations to shuffle"),
    ],
)
def test_a_mistake_stops_the_recipe_before_any_stage(
    follow, tmp_path, old, new, overrides, message
):
    with pytest.raises(InputError, match=message):
        follow(*overrides, text=RECIPE.replace(old, new))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("classifier.question={explanaton}", "'classifier'.*Did you mean 'explanation'"),
        ("predicted.data=sample:dev", "'predicted'.*Run explain on it first"),
        ("predicted.model=$explainer", "'predicted'.*not been trained to pick"),
        ("predicted.model=$shuffled-dev", "the output of prepare"),
        ("explainer.prompt={context} {answer}", "'explained-train'.*run predict"),
    ],
)
def test_late_stages_are_checked_before_any_training(tiny_model, tmp_path, override, message):
    models = [f"explainer_model={tiny_model('gpt2')}", f"classifier_model={tiny_model('bert')}"]
    with pytest.raises(InputError, match=message):
        run_recipe("quickstart", Address(str(tmp_path)), [*models, override])
    assert not list(tmp_path.iterdir())


def test_a_pattern_like_a_name_takes_every_copy_under_it():
    steps = Recipe("swagex").steps_for(["score.*.b-none"])
    assert [step.name for step in steps if step.settings.stage == "evaluate"] == [
        f"score.{start}.b-none.{split}" for start in ("comve", "both") for split in ("dev", "test")
    ]
