"""The training loop, through Ray Train and DeepSpeed."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import psutil
import pytest
import torch
import transformers
from ray.exceptions import RayError
from safetensors.torch import load_file
from tiny import SAMPLE, read, run, write_rows

from cage_ray.errors import InfrastructureError, InputError
from cage_ray.models.explainer import Explainer
from cage_ray.models.hardware import Compute

pytestmark = pytest.mark.usefixtures("ray_cluster")

# 17 rows in batches of 8 end with one row, which leaves a second worker with nothing.
SMALL = {"limit": 17, "batch_size": 8, "epochs": 2, "learning_rate": 1e-3, "precision": "fp32"}


def history(out):
    return json.loads((out / "_history.json").read_text())


def train_explainer(model, out, **changes):
    values = SMALL | {"dev": "sample:dev", "dropout": 0, "prompt": "{context}"} | changes
    return run("train-explainer", "sample:train", model=model, out=out, **values)


@pytest.fixture(scope="module")
def alone(tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    train_explainer(tiny_model("gpt2"), out, workers=1, zero_stage=0)
    return out


def dev_perplexity(model):
    rows = read("sample:dev")
    results = Explainer(model, Compute(), 1).explain(
        [row["context"] for row in rows], [row["references"] for row in rows]
    )
    tokens = sum(result.reference_tokens for result in results)
    return math.exp(-sum(result.reference_logprob for result in results) / tokens)


def test_training_learns_and_leaves_only_a_plain_export(alone):
    first, last = history(alone)["dev"]
    assert last["dev_perplexity"] < first["dev_perplexity"]
    assert dev_perplexity(alone) == pytest.approx(last["dev_perplexity"], rel=1e-4)
    assert {path.suffix for path in alone.iterdir()} == {".json", ".safetensors"}
    model = transformers.AutoModelForCausalLM.from_pretrained(alone)
    assert model.config.cage_ray == {"prompt": "{context}"}


@pytest.mark.parametrize("zero_stage", [0, 1, 2, 3])
def test_two_workers_train_as_one_does(tiny_model, alone, tmp_path, zero_stage):
    train_explainer(tiny_model("gpt2"), tmp_path, workers=2, zero_stage=zero_stage, batch_tokens=90)
    assert history(tmp_path)["loss"] == pytest.approx(history(alone)["loss"], rel=1e-5)
    expected = history(alone)["dev"][-1]["dev_perplexity"]
    assert history(tmp_path)["dev"][-1]["dev_perplexity"] == pytest.approx(expected, rel=1e-4)
    assert dev_perplexity(tmp_path) == pytest.approx(expected, rel=1e-4)


def test_part_of_an_epoch_has_a_whole_schedule_and_a_dev_score(tiny_model, alone, tmp_path):
    train_explainer(tiny_model("gpt2"), tmp_path, epochs=1.4, workers=1)
    part, whole = history(tmp_path), history(alone)
    assert [score["step"] for score in part["dev"]] == [3, 4]
    assert part["loss"][:3] == pytest.approx(whole["loss"][:3])
    assert part["loss"][3] != pytest.approx(whole["loss"][3])  # Its rate has fallen further.


def test_bf16_training_stays_near_fp32(tiny_model, alone, tmp_path):
    manifest = train_explainer(tiny_model("gpt2"), tmp_path, precision="bf16", zero_stage=3)
    assert manifest.precision == "bf16"
    assert history(tmp_path)["loss"] != history(alone)["loss"]
    assert history(tmp_path)["loss"] == pytest.approx(history(alone)["loss"], rel=0.02)


@pytest.mark.parametrize("layout", ["separate", "shared"])
def test_a_classifier_learns_under_zero_3_and_predicts(tiny_model, tmp_path, layout):
    rows = [row | {"choices": [*row["choices"], "else"][: 3 + row["row"] % 2]} for row in SAMPLE]
    data = write_rows(tmp_path / "q.jsonl", [*rows[:11], rows[11] | {"label": None}])
    values = {"layout": layout, "epochs": 25, "learning_rate": 3e-3, "dropout": 0, "dev": data}
    values |= {"workers": 2, "zero_stage": 3, "model": tiny_model("bert"), "precision": "fp32"}
    trained = run("train-classifier", data, out=tmp_path / "model", **values).results
    run("predict", data, model=tmp_path / "model", out=tmp_path / "predicted")
    assert trained["rows_without_labels"] == 1
    assert trained["dev_accuracy"] == pytest.approx(100)
    assert run("evaluate", tmp_path / "predicted").results["accuracy"] == 100
    assert [len(row["scores"]) for row in read(tmp_path / "predicted")] == [3, 4] * 6


def train_with_kills(model, out, *attempts, **values):
    """Each attempt but the last is cut off after a checkpoint, and has settings of its own."""
    kept = out / "_scratch/checkpoints"
    for changes in attempts[:-1]:
        before = set(kept.glob("0*"))
        with ThreadPoolExecutor() as pool, patch("cage_ray.runtime.training.MOST_RESTARTS", 0):
            work = pool.submit(
                train_explainer, model, out, checkpoint_seconds=0, **values, **changes
            )
            while set(kept.glob("0*")) <= before and not work.done():
                time.sleep(0.01)
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if process.name().startswith("ray::RayTrainWo"):
                        process.kill()
            assert isinstance(work.exception(), InfrastructureError)
        assert len(list(kept.glob("0*"))) <= 2
    return train_explainer(model, out, **values, **attempts[-1])


def test_a_resume_in_mid_epoch_ends_with_the_same_weights(tiny_model, tmp_path):
    values = {"limit": None, "batch_size": 16, "dropout": 0.1, "workers": 1}
    train_explainer(tiny_model("gpt2"), tmp_path / "calm", **values)
    manifest = train_with_kills(tiny_model("gpt2"), tmp_path / "killed", {}, {}, **values)
    assert 0 < manifest.results["steps_resumed"] < 15
    calm, killed = (load_file(tmp_path / name / "model.safetensors") for name in ("calm", "killed"))
    torch.testing.assert_close(killed, calm, rtol=0, atol=0)
    assert history(tmp_path / "killed") == history(tmp_path / "calm")


def test_a_resume_takes_other_workers_and_zero_stages(tiny_model, tmp_path):
    values = {"limit": None, "batch_size": 16}
    train_explainer(tiny_model("gpt2"), tmp_path / "calm", workers=1, **values)
    attempts = [{"workers": n, "zero_stage": z} for n, z in [(1, 0), (2, 3), (2, 2), (1, 1)]]
    manifest = train_with_kills(tiny_model("gpt2"), tmp_path / "killed", *attempts, **values)
    assert manifest.results["steps_resumed"] >= 3
    expected = history(tmp_path / "calm")["loss"]
    assert history(tmp_path / "killed")["loss"] == pytest.approx(expected, rel=1e-5)


def test_a_loss_that_is_not_finite_stops_with_its_cause(tiny_model, tmp_path):
    with pytest.raises(InputError, match="Lower --learning-rate"):
        train_explainer(tiny_model("gpt2"), tmp_path, learning_rate=1e30)
    assert not (tmp_path / "_manifest.json").exists()


def test_each_restart_names_its_cause_without_secrets(tiny_model, tmp_path, capsys):
    lost = RayError("s3://key:hunter2@bucket is away")
    with (
        patch("cage_ray.runtime.training._fit", side_effect=lost),
        pytest.raises(InfrastructureError, match="is away"),
    ):
        train_explainer(tiny_model("gpt2"), tmp_path, workers=1)
    assert capsys.readouterr().err.count("RayError: s3://***@bucket is away") == 5
