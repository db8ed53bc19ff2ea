"""Kills parts of a cluster at seeded random moments, and checks what each run ends with.

A run trains a tiny explainer on two workers in fp32, with dropout, and explains with it. Only the
loss of the driver or the head may need the command again. See docs/cluster.md.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import cyclopts
import psutil
from local_cluster import ROOT, LocalCluster, s3_server

from cage_ray.data.sources import open_questions
from cage_ray.recipes.runs import look_at_run
from cage_ray.store.address import Address

sys.path.append(str(ROOT / "tests"))
from tiny import make_model

FAULTS = ("training worker", "actor", "node", "driver", "head")
PROCESSES = {"training worker": "ray::RayTrainWo", "actor": "ray::MapWo", "driver": "python jobs/"}
RECIPE = """
stages:
  explainer: {{run: train-explainer, data: "sample:train", model: {bucket}/gpt2, workers: 2,
    prompt: "{{context}}", epochs: {epochs}, batch_size: 16, precision: fp32,
    checkpoint_seconds: 0.5}}
  explained: {{run: explain, data: "sample:train", model: $explainer, precision: fp32,
    shard_rows: 8, max_new_tokens: 64, batch_tokens: 90}}
"""


class Drill:
    def __init__(self, cluster, s3, bucket, epochs, seed=0):
        self.cluster, self.s3, self.store = cluster, s3, Address(bucket)
        self.draw, self.dealt = random.Random(seed), Counter()
        with tempfile.TemporaryDirectory() as folder:
            for file in make_model("gpt2", Path(folder), stops=False).iterdir():
                (self.store / "gpt2" / file.name).upload(file)
        (self.store / "drill.yaml").write(RECIPE.format(bucket=bucket, epochs=epochs).encode())

    def run(self, name, while_training=(), while_explaining=(), outage_seconds=0):
        """The weights' checksum, and each id with its text."""
        line = f"run.py {self.store}/drill.yaml --out {self.store}/out --fresh --run-id {name}"
        folder, job = self.store / "out/runs" / name, self.cluster.submit(line)
        for stage, faults in [("explainer", while_training), ("explained", while_explaining)]:
            for fault in faults:
                if not self._wait_for_a_moment(job, folder, stage, fault):
                    break
                print(f"{time.strftime('%X')} {name}, {stage}: {fault}", flush=True)
                self.dealt[fault] += self._deal(fault, outage_seconds)
                if fault in ("driver", "head"):
                    job.kill()
                    job = self.cluster.submit(line)
        assert job.wait() == 0, job.log.read_text()
        assert look_at_run(folder, None, True, False, 60).exit_status == 0
        stages = (folder / "results.json").read_json()["stages"]
        model, shards = (self.store / "out" / stage["out"] for stage in stages.values())
        rows = open_questions(str(shards)).table().to_pylist()
        weights = (model / "model.safetensors").checksum()
        return weights, [(row["id"], row["explanation"]) for row in rows]

    def _wait_for_a_moment(self, job, folder, stage, fault):
        """Mostly in the midst of work, and sometimes while workers start. False if too late."""

        def files():
            return set(self.store.filesystem.find((folder / stage).path))

        before, at_work = files(), self.draw.random() < 0.7
        worker = PROCESSES["training worker" if stage == "explainer" else "actor"]
        while job.poll() is None:
            now = files()
            if any(path.endswith(("_manifest.json", "_export.json")) for path in now):
                return False
            made = [path for path in now - before if "/checkpoints/" in path or "_scr" not in path]
            working = any(path.endswith((".safetensors", ".parquet")) for path in made)
            if (working or not at_work) and self.cluster.processes(worker):
                time.sleep(self.draw.uniform(0, 0.5 if at_work else 3))
                return True
            time.sleep(0.3)
        return False

    def _deal(self, fault, outage_seconds):
        if fault == "outage":
            self.s3.busy_until = time.time() + outage_seconds
            time.sleep(outage_seconds)
        elif fault == "node":
            self.cluster.kill_node(self.draw.randrange(2))
            self.cluster.add_node()
        elif fault == "head":
            self.cluster.__exit__()
            self.cluster.__enter__()
        else:
            with suppress(psutil.NoSuchProcess, IndexError):
                self.draw.choice(self.cluster.processes(PROCESSES[fault])).kill()
                return True
            return False
        return True


def main(*, kills: int = 30, seed: int = 0, seaweed: str | None = None):
    """Exit with 1 if a run differs from an undisturbed one.

    Args:
        kills: The fewest kills, over as many runs as that takes.
        seed: Decides the victims and the waits.
        seaweed: The path of SeaweedFS's weed. By default moto serves S3.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        s3_server(seaweed) as (s3, bucket),
        LocalCluster(folder) as cluster,
    ):
        drill = Drill(cluster, s3, bucket, epochs=20, seed=seed)
        expected, runs = drill.run("calm"), 0
        ids = open_questions("sample:train").table()["id"].to_pylist()
        assert [identifier for identifier, _ in expected[1]] == ids
        while sum(drill.dealt[fault] for fault in FAULTS) < kills or not drill.dealt["outage"]:
            faults = [
                drill.draw.sample([worker, worker, "node", "driver", "head"], 5)
                for worker in ("training worker", "actor")
            ]
            if runs < 2 or not drill.dealt["outage"]:
                faults[runs % 2].insert(1, "outage")
            runs += 1
            assert drill.run(f"run-{runs}", *faults, outage_seconds=60) == expected
        print(f"{runs} runs ended as the undisturbed one did, after {dict(drill.dealt)}.")
        print(f"S3 refused {s3.refused} requests.")


if __name__ == "__main__":
    cyclopts.run(main)
