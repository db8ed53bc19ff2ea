"""The cluster files, as far as they can be checked with no cloud."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from string import Template

import kubernetes_validate
import pytest
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]
KUBERNETES = ROOT / "jobs/kubernetes"


def load_all(text):
    return list(YAML(typ="safe").load_all(text))


def test_ray_accepts_the_cluster_and_its_defaults_are_replaced():
    config = prepare_config(*load_all((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    head, worker = (config["available_node_types"][name] for name in ("head", "gpu"))
    assert head["resources"]["CPU"] == 0
    assert "InstanceMarketOptions" not in head["node_config"]
    assert {"IamInstanceProfile", "InstanceMarketOptions"} <= worker["node_config"].keys()
    assert config["auth_mode"] == "token"
    commands = " ".join(" ".join(v) for name, v in config.items() if name.endswith("_commands"))
    assert "0.0.0.0" not in commands
    assert "ray-wheels" not in commands
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_every_image_has_our_ray_and_python():
    files = [ROOT / "cluster.yaml", KUBERNETES / "Dockerfile"]
    tags = {re.search(r"rayproject/ray:(\S+)", file.read_text())[1] for file in files}
    python = (ROOT / ".python-version").read_text().strip().replace(".", "")
    assert tags == {f"{version('ray')}-py{python}-cu130"}
    assert "torch==2.16.0\n" in (ROOT / "constraints.txt").read_text()  # Built for CUDA 13.
    assert f"rayVersion: {version('ray')}\n" in (KUBERNETES / "rayjob.yaml").read_text()


def test_kubernetes_schemas_accept_the_schedule_and_the_pods():
    values = {"RUN_ID": "night", "RECIPE": "quickstart", "OUT": "s3://b/out", "IMAGE": "image"}
    [job] = load_all(Template((KUBERNETES / "rayjob.yaml").read_text()).substitute(values))
    cluster = job["spec"]["rayClusterSpec"]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    ]
    for document in [*load_all((KUBERNETES / "nightly.yaml").read_text()), *pods]:
        kubernetes_validate.validate({"metadata": {"name": "pod"}} | document, "1.34", strict=True)
    assert job["spec"]["shutdownAfterJobFinishes"]


@pytest.mark.parametrize(("rows", "status"), [(60, 0), (61, 4), (None, 3)])
def test_the_schedule_exits_with_the_runs_status(tmp_path, rows, status):
    """kubectl's stand-in runs the RayJob's entrypoint (unless `rows` is None), and says nothing."""
    stage = f"{{run: prepare, data: 'sample:dev', expect: {{rows: [{rows}, 99]}}}}"
    (tmp_path / "recipe.yaml").write_text(f"stages: {{copy: {stage}}}")
    entrypoint = f"sed -n 's|/home/ray/cage-ray|{ROOT}|; s/^ *entrypoint://p'"
    runner = "bash" if rows else "cat"
    (tmp_path / "kubectl").write_text(
        f'#!/bin/sh\n[ "$1" = apply ] && {entrypoint} | {runner}\nexit 0\n'
    )
    (tmp_path / "kubectl").chmod(0o755)
    values = {"RUN_ID": "night", "RECIPE": f"{tmp_path}/recipe.yaml", "OUT": f"{tmp_path}/out"}
    values |= {"IMAGE": "image", "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.defpath}"}
    done = subprocess.run(["bash", KUBERNETES / "nightly.sh"], env=os.environ | values)
    assert done.returncode == status
