"""Maps a model over questions with Ray Data: a pool of actors, each taking a shard at a time."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import ray.data

from cage_ray.data.questions import Questions
from cage_ray.errors import InputError, as_failure, is_out_of_memory
from cage_ray.runtime.jobs import ShardJob, ShardWorker
from cage_ray.runtime.placement import Placement, place_inference
from cage_ray.runtime.progress import Report, run_with_progress
from cage_ray.runtime.reach import require_writable_by_workers, within_reach
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome, StoredFile
from cage_ray.store.shards import (
    cut_into_shards,
    default_shard_rows,
    read_shard,
    whole_shard,
    write_shard,
)
from cage_ray.terminal import ProgressBar

_Done = tuple[StoredFile, dict[str, Any]]


class _Actor:
    def __init__(self, job: ShardJob, folder: StageFolder, gpu: bool, report: Report) -> None:
        self._job, self._folder, self._report = job, folder, report
        self._device = "cuda" if gpu else "cpu"
        self._worker: ShardWorker | None = None

    def __call__(self, item: dict[str, str]) -> dict[str, str]:
        source = StoredFile.model_validate_json(item["file"])
        try:
            table = read_shard(self._folder.scratch / "input", source)
            # Another job may have made it, or a worker that died before it could say so.
            found = whole_shard(self._folder.address, source.name, table)
            file, counts = found or self._make(source.name, table)
        except (InputError, ImportError) as error:
            # Raised, Ray Data would wrap it in other errors.
            return {"problem": str(as_failure(error))}
        self._report(source.name, len(table))
        return {"file": file.model_dump_json(), "counts": json.dumps(counts)}

    def _make(self, name: str, table: pa.Table) -> _Done:
        self._report(name, None)
        self._worker = self._worker or self._job.load_worker(self._device)
        while True:
            try:
                started, cpu_started = time.monotonic(), time.process_time()
                made, counts = self._worker(table, self._progress_of(name))
                break
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            # Outside the handler, whose traceback holds the tensors.
            self._worker, self._job = None, self._job.with_smaller_batches()
            self._worker = self._job.load_worker(self._device)
        times = {
            "model_seconds": time.monotonic() - started,
            "model_cpu_seconds": time.process_time() - cpu_started,
        }
        return write_shard(self._folder.address, name, made, **counts), counts | times

    def _progress_of(self, name: str) -> Callable[[int], None]:
        done = 0

        def progress(rows: int) -> None:
            nonlocal done
            done += rows
            if rows:
                self._report(name, done)

        self._report(name, 0)
        return progress


def map_shards(job: ShardJob, questions: Questions, folder: StageFolder) -> Outcome:
    rows = questions.summary.rows
    shard_rows = job.shard_rows or default_shard_rows(rows)
    placement = place_inference(job, rows, shards=math.ceil(rows / shard_rows))
    require_writable_by_workers(folder.address)
    choices = folder.claim(precision=placement.precision(job.precision), shard_rows=shard_rows)

    done: list[_Done] = []
    pending, present = [], folder.address.entries()
    for name, table in cut_into_shards(questions.tables(), choices["shard_rows"]):
        if name in present and (shard := whole_shard(folder.address, name, table)):
            done.append(shard)
        else:
            # Through the store, since workers may not see the file that the driver was given.
            pending.append(write_shard(folder.scratch / "input", name, table))
    resumed = len(done)
    if pending:
        job = replace(job, precision=choices["precision"], models=within_reach(job.models, folder))
        before = sum(file.rows or 0 for file, _ in done)
        with closing(ProgressBar(job.title, rows, "rows", before)) as bar:
            work = partial(_run_pool, job, folder, placement, pending)
            done += run_with_progress(work, bar, job.stall_seconds)

    totals: Counter[str] = Counter()
    for _, counts in done:
        totals.update(counts)
    return Outcome(
        files=sorted((file for file, _ in done), key=lambda file: file.name),
        results={"rows": rows, **totals, "shards_resumed": resumed},
        precision=choices["precision"],
        hardware=placement.record(),
    )


def _run_pool(
    job: ShardJob,
    folder: StageFolder,
    placement: Placement,
    pending: list[StoredFile],
    report: Report,
) -> list[_Done]:
    # A list of names needs no read tasks, which a pool that holds every core would starve.
    items = [{"file": file.model_dump_json()} for file in pending]
    written = ray.data.from_items(items, override_num_blocks=len(items)).map(
        _Actor,
        fn_constructor_args=(job, folder, placement.gpu, report),
        compute=ray.data.ActorPoolStrategy(
            size=min(placement.workers, len(items)), max_tasks_in_flight_per_actor=1
        ),
        num_cpus=placement.cpus,
        num_gpus=int(placement.gpu),
        runtime_env=placement.environment,
    )
    done = []
    for item in written.iter_rows():
        if "problem" in item:
            raise InputError(item["problem"])
        done.append((StoredFile.model_validate_json(item["file"]), json.loads(item["counts"])))
    return done
