"""Every script in jobs/, through a real `ray job submit`, with everything on S3."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import read

from cage_ray.store.address import Address
from cage_ray.store.manifest import read_manifest

ROOT = Path(__file__).parents[1]


def test_the_pipeline_runs_as_jobs_on_s3(ray_cluster, bucket, tiny_model):
    for kind in ("gpt2", "bert"):
        for file in tiny_model(kind).iterdir():
            (Address(bucket) / kind / file.name).upload(file)
    recipe = f"stages: {{scores: {{run: evaluate, data: '{bucket}/predicted'}}}}"
    (Address(bucket) / "recipe.yaml").write(recipe.encode())
    lines = [
        "prepare.py sample:dev --limit 20 --out @/data",
        "train_explainer.py @/data --model @/gpt2 --out @/explainer --epochs 2 "
        "--checkpoint-seconds 0",
        "explain.py @/data --model @/explainer --out @/explained --shard-rows 8",
        "train_classifier.py @/explained --dev @/explained --model @/bert --out @/classifier "
        "--precision fp32",
        "predict.py @/explained --model @/classifier --out @/predicted --precision fp32",
        "evaluate.py @/predicted --out @/scores",
        "run.py @/recipe.yaml --out @/run",
    ]
    assert {line.split()[0] for line in lines} == {path.name for path in ROOT.glob("jobs/*.py")}
    for line in lines:
        submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--working-dir", "."]
        job = subprocess.run(
            [*submit, "--", sys.executable, *f"jobs/{line}".replace("@", bucket).split()],
            cwd=ROOT,
            env=os.environ | {"RAY_API_SERVER_ADDRESS": ray_cluster},
            capture_output=True,
            text=True,
        )
        assert job.returncode == 0, job.stdout + job.stderr

    ids = [row["id"] for row in read("sample:dev")[:20]]
    assert [row["id"] for row in read(f"{bucket}/predicted")] == ids
    results = (Address(bucket) / "scores/results.json").read_json()
    trained = read_manifest(Address(bucket) / "classifier").results
    assert results["accuracy"] == pytest.approx(trained["dev_accuracy"])
    assert (Address(bucket) / "run/results.json").read_json()["stages"]["scores"][
        "results"
    ] == results
    assert not [path for path in Address(bucket).filesystem.find(bucket) if "_scratch" in path]
