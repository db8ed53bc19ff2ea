"""What every stage goes through: its key, reuse, checks, the work, and the manifest."""

import importlib
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from cage_ray.errors import InputError
from cage_ray.runtime.cluster import in_a_job
from cage_ray.stages.inputs import Inputs
from cage_ray.stages.settings import TABLES, OnWorkers, Settings
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder, require_free
from cage_ray.store.manifest import CLAIM, Manifest, digest, library_versions
from cage_ray.store.status import STAGE_STATUS, Tracker
from cage_ray.terminal import say


def stage_module(settings: Settings) -> Any:
    """Imported late: finding that a stage is done needs neither Ray nor PyTorch."""
    return importlib.import_module(f"cage_ray.stages.{settings.stage.replace('-', '_')}")


class Work:
    def __init__(self, settings: Settings, inputs: Inputs | None = None) -> None:
        self.settings = settings
        self.inputs = inputs or Inputs(settings)
        self._identity = {"stage": settings.stage, **settings.in_key(), **self.inputs.fingerprints}
        self.key = digest([settings.version, self._identity])

    def folder(self, out: Address) -> StageFolder:
        return StageFolder(out, self.key, self._identity)

    def check(self) -> None:
        if self.settings.set_aside_bad_rows and not dict(self.settings)["out"]:
            raise InputError("--set-aside-bad-rows needs a folder to list them in. Give --out.")
        stage_module(self.settings).check(self.settings, self.inputs.outline())

    def run(self, folder: StageFolder | None, title: str) -> Manifest:
        started, clock = datetime.now(UTC), time.monotonic()
        try:
            outcome = stage_module(self.settings).run(self.settings, self.inputs, folder, title)
        except Exception:
            # A job that finishes the same work first removes the scratch files under this one.
            if folder and (manifest := folder.finished()):
                folder.scratch.remove_folder()
                return manifest
            raise
        if folder and self.settings.set_aside_bad_rows:
            outcome.results["bad_rows"] = self._list_bad_rows(folder.address / "_bad_rows.jsonl")
        manifest = Manifest(
            **dict(outcome),
            stage=self.settings.stage,
            key=self.key,
            settings=self.settings.model_dump(exclude={"out"}),
            inputs=self.inputs.fingerprints,
            versions=library_versions(),
            started=started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - clock, 2),
        )
        return folder.commit(manifest) if folder else manifest

    def _list_bad_rows(self, file: Address) -> int:
        tables = [data for setting in TABLES for data in self.inputs.tables(setting)]
        if rows := [row for data in tables for row in data.set_aside]:
            file.write("".join(f"{json.dumps(row, default=str)}\n" for row in rows).encode())
            say(f"{len(rows)} bad rows were set aside in {file}")
        return len(rows)


def check_cluster(stages: Sequence[Settings], out: Address | None) -> None:
    """What only Ray can tell, asked before any of these stages starts."""
    on_workers = [settings for settings in stages if isinstance(settings, OnWorkers)]
    if not on_workers and not in_a_job():
        return
    from cage_ray.runtime.capacity import require_placeable
    from cage_ray.runtime.reach import require_writable_by_workers

    for settings in on_workers:
        require_placeable(settings.workers, settings.device)
    if out:
        require_writable_by_workers(out)


def run_stage(settings: Settings) -> Manifest:
    if not (out := dict(settings)["out"]):
        work = Work(settings)
        work.check()
        return work.run(None, settings.stage)
    address = Address.parse(out)
    require_free(address, CLAIM)
    with Tracker([address / STAGE_STATUS]) as tracker:
        # Nobody sees a job's messages. A claimed folder may be another's, and is left alone.
        if in_a_job() and not (address / CLAIM).is_file():
            tracker.begin()
        work = Work(settings)
        folder = work.folder(address)
        if manifest := folder.finished():
            say(f"{settings.stage}: already done in {out}")
            tracker.note(settings.stage, "reused", address)
            with suppress(OSError):  # Reading finished work needs no right to write.
                tracker.begin()
            return manifest
        if in_a_job():
            tracker.begin()
        work.check()
        check_cluster([settings], address)
        tracker.begin()
        with tracker.running(settings.stage, address):
            return work.run(folder, settings.stage)
