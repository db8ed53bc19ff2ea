"""Memory that runs out, workers that hang or keep dying, and a store that cannot be reached."""

import socket
import subprocess
import sys
import time
from unittest.mock import patch

import pytest
import torch
from tiny import read, run

from cage_ray.errors import InfrastructureError, InputError
from cage_ray.runtime import shard_runner, training
from cage_ray.runtime.progress import run_with_progress
from cage_ray.terminal import ProgressBar

pytestmark = pytest.mark.usefixtures("ray_cluster")


def spoiling(module, function, field, spoil):
    """Passes what workers build from the job's `field` through `spoil`."""
    real = getattr(module, function)

    def spoiled(job, *others):
        make = getattr(job, field)
        object.__setattr__(job, field, lambda model, compute: spoil(make(model, compute), compute))
        return real(job, *others)

    return patch.object(module, function, spoiled)


def explain_with(spoil, model, out):
    with spoiling(shard_runner, "map_shards", "make_worker", spoil):
        return run("explain", "sample:dev", model=model, out=out, precision="fp32", workers=1)


def test_explaining_splits_batches_that_do_not_fit(tiny_model, tmp_path):
    def short_of_memory(most_tokens):
        def spoil(worker, compute):
            fits = compute.pass_tokens(on_cpu=1024) <= most_tokens
            return worker if fits else lambda table, progress: torch.empty(2**55)

        return spoil

    for name, most_tokens in [("roomy", 1024), ("tight", 100)]:
        explain_with(short_of_memory(most_tokens), tiny_model("gpt2"), tmp_path / name)
    roomy, tight = ([r["explanation"] for r in read(tmp_path / n)] for n in ("roomy", "tight"))
    assert tight == roomy
    with pytest.raises(InputError, match="even on the smallest batches"):
        explain_with(short_of_memory(0), tiny_model("gpt2"), tmp_path / "hopeless")


def test_training_splits_batches_that_do_not_fit(tiny_model, tmp_path):
    def spoil(objective, compute):
        def allocate(module, inputs):
            torch.empty(2**55 if len(inputs[0]) > 4 else 0)

        objective.register_forward_pre_hook(allocate)
        return objective

    values = {"model": tiny_model("gpt2"), "limit": 16, "batch_size": 8, "batch_tokens": 800}
    with spoiling(training, "train", "make_objective", spoil):
        assert run("train-explainer", "sample:dev", out=tmp_path, **values).results["steps"] == 2


def test_a_package_that_workers_lack_is_named_and_not_retried(tiny_model, tmp_path, capsys):
    def spoil(made, compute):
        return __import__("absent_tokenizer")

    message = "^No module named 'absent_tokenizer'. Install it on every node.$"
    with pytest.raises(InputError, match=message):
        explain_with(spoil, tiny_model("gpt2"), tmp_path / "text")
    with (
        spoiling(training, "train", "make_objective", spoil),
        pytest.raises(InputError, match=message),
    ):
        run("train-explainer", "sample:dev", model=tiny_model("gpt2"), out=tmp_path / "model")
    assert "a worker failed" not in capsys.readouterr().err


def test_a_stall_ends_at_its_deadline():
    with pytest.raises(InfrastructureError, match="made progress for 1 s"):
        run_with_progress(lambda report: time.sleep(30), ProgressBar("work", 1, "rows"), 1)


def test_a_shard_that_keeps_killing_workers_ends_the_stage():
    def keep_starting(report):
        for _ in range(7):
            report("part-7", None)
        time.sleep(30)

    with pytest.raises(InfrastructureError, match="died 6 times on part-7"):
        run_with_progress(keep_starting, ProgressBar("work", 1, "rows"), 60)


def test_a_store_that_is_not_there_fails_without_a_long_wait(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        line = [sys.executable, "-m", "cage_ray", "prepare", "sample:dev", "--out", "s3://b/out"]
        monkeypatch.setenv(
            "AWS_ENDPOINT_URL", f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        )
        done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 3
    assert "S3 cannot be reached" in done.stderr
    assert "hunter2" not in done.stderr
