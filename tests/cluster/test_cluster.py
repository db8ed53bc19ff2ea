"""Real `ray job submit`, on a head and two nodes that share only an S3 server."""

import time

import pytest
from fault_drill import Drill
from local_cluster import ROOT, SECRET_KEY, LocalCluster, free_port, s3_server
from tiny import generate_alone, read

from cage_ray.store.address import Address
from cage_ray.store.manifest import read_manifest
from cage_ray.store.status import read_status


@pytest.fixture(scope="module")
def s3():
    with s3_server() as (relay, bucket):
        yield relay, Address(bucket)


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def stage_model(folder, address):
    for file in folder.iterdir():
        (address / file.name).upload(file)


def test_every_script_runs_as_a_job(cluster, s3, tiny_model):
    relay, store = s3
    stage_model(tiny_model("gpt2"), store / "gpt2")
    recipe = f"stages: {{scores: {{run: evaluate, data: '{store}/predicted'}}}}"
    (store / "recipe.yaml").write(recipe.encode())
    lines = [
        "prepare.py sample:dev --limit 20 --out @/data",
        "train_explainer.py @/data --model @/gpt2 --out @/explainer",
        "explain.py @/data --model @/explainer --out @/explained --shard-rows 4",
        # This model is on the driver's disk.
        f"train_classifier.py @/explained --dev @/explained --model {tiny_model('bert')} "
        "--out @/classifier --precision fp32",
        "predict.py @/explained --model @/classifier --out @/predicted --precision fp32",
        "evaluate.py @/predicted --out @/scores",
        "run.py @/recipe.yaml --out @/run",
    ]
    assert {line.split()[0] for line in lines} == {path.name for path in ROOT.glob("jobs/*.py")}
    for line in lines:
        cluster.run(line.replace("@", str(store)))

    ids = [row["id"] for row in read("sample:dev")[:20]]
    assert [row["id"] for row in read(store / "predicted")] == ids
    scores, trained = (read_manifest(store / name) for name in ("scores", "classifier"))
    assert trained.hardware["workers"] == 2
    assert scores.results["accuracy"] == pytest.approx(trained.results["dev_accuracy"])
    assert (store / "run/results.json").read_json()["stages"]["scores"]["results"] == scores.results
    fetches = [path for verb, path in relay.requests if verb == "GET" and "safetensors" in path]
    assert sum("/classifier/_scratch/model-0/" in path for path in fetches) == 2

    stored = store.filesystem.find(store.path)
    assert not [path for path in stored if "_scratch" in path or "probe" in path]
    logs = [path.read_bytes() for path in cluster.folder.rglob("*.log")]
    for content in [*logs, *map(store.filesystem.cat_file, stored)]:
        assert SECRET_KEY.encode() not in content


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out here", "job's temporary folder"),
        # Each node resolves this to a folder of its own.
        ("--out /proc/self/cwd/out", "one machine's disk"),
        ("--out @/no-gpu --device gpu", "no GPU"),
    ],
)
def test_a_job_that_cannot_work_is_refused(cluster, s3, tiny_model, flags, message):
    line = f"explain.py sample:dev --model {tiny_model('gpt2')} {flags}"
    job = cluster.submit(line.replace("@", str(s3[1])))
    assert job.wait() != 0
    assert message in job.log.read_text()
    if "@" in flags:
        status = read_status(s3[1] / "no-gpu", 60)
        assert (status.exit_status, message in status.cause) == (2, True)


def test_two_jobs_on_one_output_both_end_well(cluster, s3, tiny_model):
    out, model = s3[1] / "twice", tiny_model("gpt2")
    line = f"explain.py sample:dev --model {model} --out {out} --prompt {{context}} --workers 1"
    jobs = [cluster.submit(f"{line} --precision fp32 --shard-rows {rows}") for rows in (2, 3)]
    assert [job.wait() for job in jobs] == [0, 0], [job.log.read_text() for job in jobs]
    assert not read_manifest(out).damaged_files(out)
    expected = generate_alone(model, [row["context"] for row in read("sample:dev")], 32)
    assert [row["explanation"] for row in read(out)] == expected


def test_a_short_fault_drill(cluster, s3):
    drill = Drill(cluster, s3[0], str(s3[1]), epochs=8)
    faults = ["training worker", "outage", "head"], ["actor", "driver", "node"]
    assert drill.run("faulty", *faults, outage_seconds=8) == drill.run("calm")
    assert drill.dealt.total() >= 4
    assert s3[0].refused


def test_work_goes_on_with_fewer_nodes_and_waits_for_one_until_a_deadline(cluster, s3, tiny_model):
    out = s3[1] / "shrunk"
    line = f"train_explainer.py sample:train --model {tiny_model('gpt2')} --out {out} --epochs 20"
    job = cluster.submit(f"{line} --checkpoint-seconds 0.5")
    while job.poll() is None and not (out / "_scratch/checkpoints").entries():
        time.sleep(0.1)
    cluster.kill_node(0)
    assert job.wait() == 0, job.log.read_text()
    assert read_manifest(out).hardware["workers"] == 1
    assert read_manifest(out).results["steps_resumed"] > 0

    cluster.kill_node(0)
    line = f"explain.py sample:dev --model {out} --out {out}-waiting"
    assert cluster.submit(f"{line} --capacity-seconds 1").wait() != 0
    status = read_status(Address(f"{out}-waiting"), 60)
    assert (status.exit_status, "--capacity-seconds" in status.cause) == (3, True)

    cluster.add_node(AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")
    job = cluster.submit(line)
    assert job.wait() != 0
    assert f"cannot write to {out}-waiting. S3 cannot be reached" in job.log.read_text()
