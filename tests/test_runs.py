"""What a schedule relies on: status, expected ranges, fresh runs and diff."""

import json
from unittest.mock import patch

import pytest

from cage_ray.errors import without_secrets
from cage_ray.store.address import Address

RECIPE = """
variables: {data: "sample:dev"}
stages:
  human: {run: prepare, data: $data, explanations: references, expect: {rows: [50, 70]}}
  mixed: {run: prepare, data: $human, explanations: shuffled}
"""


@pytest.fixture
def run(command, tmp_path, store):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return lambda flags="": command(f"run {tmp_path}/recipe.yaml --out {store} {flags}")


@pytest.fixture
def states(command, store):
    def states(flags=""):
        status, output = command(f"status {store} --json {flags}")
        return status, [stage["state"] for stage in json.loads(output)["stages"].values()]

    return states


def test_a_fresh_run_recomputes_yet_resumes_itself(run, states):
    for flags, expected in [
        ("", "done"),
        ("--run-id monday", "reused"),
        ("--run-id tuesday --fresh", "done"),
        ("--run-id tuesday --fresh", "reused"),
        ("--run-id wednesday --fresh", "done"),
    ]:
        assert run(flags)[0] == 0
        assert states("--verify") == (0, [expected] * 2)
    assert states("--verify --run-id monday") == (0, ["reused"] * 2)


def test_status_exits_as_the_run_did(run, command, store):
    assert command(f"status {store} --run-id a")[0] == 3
    for flags, status, cause in [
        ("--set data=absent.csv", 2, "named absent.csv"),
        ("--set data=sample:train", 4, "rows is 240, and the recipe expects 50 to 70"),
        ('--set data=sample:train --set human.expect={"rows":[1,240]}', 0, "reused"),
    ]:
        for found, output in [run(f"--run-id a {flags}"), command(f"status {store} --run-id a")]:
            assert found == status
            assert cause in output


def test_a_failure_is_kept_with_its_stage_and_without_secrets(run, states, store, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", secret := "never-to-be-seen")
    with patch("cage_ray.stages.prepare.run", side_effect=OSError(f"refused {secret}")):
        status, output = run()
    assert states() == (status, ["failed", "pending"])
    assert status == 3
    log = Address(output.split("The log is ")[1].strip()).read().decode()
    for text in (output, log, (Address(store) / "status.json").read().decode()):
        assert "refused ***" in text
        assert secret not in text


@pytest.mark.parametrize(
    "text", ["http://me:hunter2@host/a", "https://host/a?X-Amz-Signature=hunter2&b=1"]
)
def test_credentials_in_an_address_are_hidden(text):
    assert "hunter2" not in without_secrets(text)
    assert "host/a" in without_secrets(text)


def test_a_run_without_a_heartbeat_is_dead(run, states, store):
    # As a killed driver would, this one writes no last word.
    with (
        patch("cage_ray.store.status.RunStatus.end"),
        patch("cage_ray.stages.prepare.run", side_effect=KeyboardInterrupt),
    ):
        run()
    assert states() == (5, ["running", "pending"])
    assert states("--dead-seconds=-1 --wait") == (3, ["dead", "pending"])


def test_a_damaged_shard_is_found_and_made_again(run, states, store):
    out = json.loads(run("--json")[1])["stages"]["human"]["out"]
    shard = Address(store) / out / "part-000000.parquet"
    shard.write(shard.read()[::-1])
    assert states() == (0, ["done", "done"])
    assert states("--verify") == (3, ["failed", "done"])
    run()
    assert states("--verify") == (0, ["done", "reused"])


def test_a_single_stage_has_a_status_that_other_work_leaves_alone(command, states, store):
    command(f"prepare sample:dev --out {store}")
    assert command(f"prepare sample:train --out {store}")[0] == 2
    assert states("--verify") == (0, ["done"])


def test_diff_shows_what_changed_and_nothing_else(run, command, store):
    run("--fresh --run-id a")
    run("--fresh --run-id b")
    assert command(f"diff {store}/runs/a {store}/runs/b") == (0, "Nothing changed.\n")
    with (
        patch("cage_ray.store.manifest.version", lambda name: "9"),
        patch("cage_ray.store.manifest._LIBRARIES", ["ray"]),
    ):
        run("--fresh --run-id c --set human.limit=55 --set mixed.seed=1")
    changes = json.loads(command(f"diff {store}/runs/a {store} --json")[1])["changes"]
    found = {(c["stage"], c["kind"], c["name"]): (c["first"], c["second"]) for c in changes}
    assert found["human", "metric", "rows"] == (60, 55)
    assert found["mixed", "setting", "seed"] == (0, 1)
    assert found["mixed", "version", "ray"][1] == "9"
    assert ("mixed", "input", "data") in found
    assert ("human", "setting", "seed") not in found


def test_diff_takes_the_stages_of_a_recipe_by_name(run, command, store):
    run()
    changes = json.loads(command(f"diff {store}/human {store}/mixed --json")[1])["changes"]
    settings = {c["name"]: (c["first"], c["second"]) for c in changes if c["kind"] == "setting"}
    assert settings == {"explanations": ("references", "shuffled")}
