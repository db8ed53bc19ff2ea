"""Maps a model over questions with Ray Data: a pool of actors, each taking a shard at a time."""

import math
import time
from collections import Counter
from functools import partial

import ray.data
from pydantic import BaseModel

from cage_ray.data.questions import Questions
from cage_ray.runtime.jobs import ShardJob
from cage_ray.runtime.placement import Placement, place_inference, require_shared
from cage_ray.runtime.progress import Report, run_with_progress
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome, StoredFile
from cage_ray.store.shards import cut_into_shards, default_shard_rows, read_shard, write_shard
from cage_ray.terminal import ProgressBar

_RESTARTS = 3


class _Receipt(BaseModel):
    """Written after its shard, so a half-written shard never counts as done."""

    file: StoredFile
    counts: dict[str, int | float]


class _Actor:
    def __init__(
        self,
        job: ShardJob,
        folder: StageFolder,
        placement: Placement,
        precision: str,
        report: Report,
    ) -> None:
        from cage_ray.models.hardware import Compute

        compute = Compute("cuda" if placement.gpu else "cpu", precision, job.batch_tokens)
        self._worker = job.make_worker(job.model.fetch(), compute)
        self._folder, self._report = folder, report

    def __call__(self, item: dict[str, str]) -> dict[str, str]:
        source = StoredFile.model_validate_json(item["file"])
        done = 0

        def progress(rows: int) -> None:
            nonlocal done
            done += rows
            if rows or not done:
                self._report(source.name, done)

        progress(0)
        table = read_shard(self._folder.scratch / "input", source)
        started, cpu_started = time.monotonic(), time.process_time()
        table, counts = self._worker(table, progress)
        counts["model_seconds"] = time.monotonic() - started
        counts["model_cpu_seconds"] = time.process_time() - cpu_started
        file = write_shard(self._folder.address, source.name, table)
        receipt = _Receipt(file=file, counts=counts)
        _receipt_address(self._folder, source.name).write_json(receipt.model_dump())
        return {"receipt": receipt.model_dump_json()}


def map_shards(job: ShardJob, questions: Questions, folder: StageFolder) -> Outcome:
    rows = questions.summary.rows
    shard_rows = job.shard_rows or default_shard_rows(rows)
    shards = math.ceil(rows / shard_rows)
    placement = place_inference(job.workers, job.device, shards, job.model.weight_bytes)
    choices = folder.claim(precision=placement.precision(job.precision), shard_rows=shard_rows)
    require_shared(folder.address)

    receipts, pending = [], []
    for name, table in cut_into_shards(questions.tables(), choices["shard_rows"]):
        if receipt := _whole_receipt(folder, name):
            receipts.append(receipt)
        else:
            # Through the store, since workers may not see the file that the driver was given.
            pending.append(write_shard(folder.scratch / "input", name, table))
    reused = len(receipts)
    if pending:
        bar = ProgressBar(job.title, sum(file.rows or 0 for file in pending), "rows")
        work = partial(_run_pool, job, folder, placement, choices["precision"], pending)
        receipts += run_with_progress(work, bar)

    counts: Counter[str] = Counter()
    for receipt in receipts:
        counts.update(receipt.counts)
    return Outcome(
        files=sorted((receipt.file for receipt in receipts), key=lambda file: file.name),
        results={"rows": rows, **counts, "shards_resumed": reused},
        precision=choices["precision"],
        hardware=placement.record(),
    )


def _run_pool(
    job: ShardJob,
    folder: StageFolder,
    placement: Placement,
    precision: str,
    pending: list[StoredFile],
    report: Report,
) -> list[_Receipt]:
    # A list of names needs no read tasks, which a pool that holds every core would starve.
    items = [{"file": file.model_dump_json()} for file in pending]
    written = ray.data.from_items(items, override_num_blocks=len(items)).map(
        _Actor,
        fn_constructor_args=(job, folder, placement, precision, report),
        compute=ray.data.ActorPoolStrategy(
            size=min(placement.workers, len(items)), max_tasks_in_flight_per_actor=1
        ),
        num_cpus=placement.cpus,
        num_gpus=int(placement.gpu),
        runtime_env=placement.environment,
        max_restarts=_RESTARTS,
        max_task_retries=_RESTARTS,
    )
    return [_Receipt.model_validate_json(item["receipt"]) for item in written.iter_rows()]


def _receipt_address(folder: StageFolder, name: str) -> Address:
    return folder.scratch / "done" / f"{name}.json"


def _whole_receipt(folder: StageFolder, name: str) -> _Receipt | None:
    record, shard = _receipt_address(folder, name).read_json(), folder.address / name
    if record and shard.is_file() and shard.checksum() == record["file"]["sha256"]:
        return _Receipt.model_validate(record)
    return None
