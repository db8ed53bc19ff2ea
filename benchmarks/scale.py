"""`explain` as a job on a head and two one-core nodes, with S3. See docs/cluster.md.

The rows are synthetic: SWAG's contexts and endings, recombined.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import cyclopts
from local_cluster import ROOT, LocalCluster, s3_server

from cage_ray.data.sources import open_questions
from cage_ray.store.address import Address
from cage_ray.store.manifest import read_manifest

sys.path.append(str(ROOT / "tests"))
from tiny import make_model

PROCESSES = {"driver": "python jobs/", "actor": "ray::MapWo"}


def write_synthetic(path, source, count, draw, seen):
    endings = [choice for row in source for choice in row["choices"]]
    with path.open("w") as file:
        for number in range(count):
            text = None
            while text is None or hash(text) in seen:
                row = draw.choice(source)
                text = (row["context"], row["lead_in"], *draw.sample(endings, 4))
            seen.add(hash(text))
            question = {"id": number, "context": text[0], "lead_in": text[1], "choices": text[2:]}
            print(json.dumps(question), file=file)


def measure(cluster, line):
    """The job's seconds from submission to exit, and the peak memory of its processes."""
    start, job, peaks = time.perf_counter(), cluster.submit(line), Counter()
    while job.poll() is None:
        for name, command in PROCESSES.items():
            for process in cluster.processes(command):
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[name] = max(peaks[name], int(status.split("VmHWM:")[1].split()[0]) / 1024)
        with suppress(subprocess.TimeoutExpired):
            job.wait(2)
    assert job.returncode == 0, job.log.read_text()
    return time.perf_counter() - start, peaks


def main(
    *,
    swag: str = "swag:train",
    explainer: Path | None = None,
    rows: tuple[int, ...] = (20_006, 73_546),
    max_new_tokens: int = 20,
    seaweed: str | None = None,
    gpu: bool = False,
):
    """Print a line for each job.

    Args:
        swag: The rows to recombine.
        explainer: A model's folder. By default a tiny model with random weights.
        rows: The size of a job. May be repeated.
        max_new_tokens: The longest explanation.
        seaweed: The path of SeaweedFS's weed. By default moto serves S3.
        gpu: Both nodes share this machine's GPU.
    """
    source, draw, seen = open_questions(swag).table().to_pylist(), random.Random(0), set()
    with (
        tempfile.TemporaryDirectory() as scratch,
        s3_server(seaweed) as (_, bucket),
        LocalCluster(scratch, gpu=gpu) as cluster,
    ):
        store, data = Address(bucket), Path(scratch) / "rows.jsonl"
        for file in (explainer or make_model("gpt2", Path(scratch) / "tiny")).glob("[!_]*"):
            (store / "model" / file.name).upload(file)
        print("| Rows | Seconds | Rows a second | Outside the model | Driver, MiB | Actor, MiB |")
        for number, count in enumerate(rows):
            write_synthetic(data, source, count, draw, seen)
            (store / data.name).upload(data)
            out = store / f"out-{number}"
            flags = f"--model {store}/model --out {out} --max-new-tokens {max_new_tokens}"
            seconds, peaks = measure(cluster, f"explain.py {store}/{data.name} {flags}")
            ids = (table["id"].to_pylist() for table in open_questions(str(out)).tables())
            assert [int(name) for part in ids for name in part] == list(range(count))
            outside = 1 - read_manifest(out).results["model_cpu_seconds"] / (2 * seconds)
            figures = f"{seconds:.0f} | {count / seconds:.1f} | {outside:.1%}"
            memory = f"{peaks['driver']:.0f} | {peaks['actor']:.0f}"
            print(f"| {count:,} | {figures} | {memory} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
