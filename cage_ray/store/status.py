"""How a run is going, kept in the store so that it outlives the cluster."""

import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from cage_ray.errors import InfrastructureError, InputError, as_failure, without_secrets
from cage_ray.store.address import Address
from cage_ray.store.manifest import FORMAT_VERSION
from cage_ray.terminal import progress_to

RUN_STATUS = "status.json"
STAGE_STATUS = "_status.json"

_SECONDS_BETWEEN_HEARTBEATS = 10


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class StageStatus(BaseModel):
    state: Literal["pending", "running", "done", "reused", "failed", "dead"] = "pending"
    out: str | None = None
    """From the status file's own folder, so that a copy of a run describes the copy."""
    done: int | None = None
    total: int | None = None
    unit: str | None = None
    note: str = ""
    heartbeat: datetime | None = None
    cause: str | None = None


class RunStatus(BaseModel):
    format_version: int = FORMAT_VERSION
    run_id: str | None = None
    state: Literal["running", "done", "failed", "dead"] = "running"
    exit_status: int | None = None
    cause: str | None = None
    started: datetime = Field(default_factory=_now)
    heartbeat: datetime = Field(default_factory=_now)
    stages: dict[str, StageStatus] = {}

    def end(self, state: Any, exit_status: int, cause: str | None = None) -> None:
        self.state, self.exit_status, self.cause = state, exit_status, cause
        for stage in self.stages.values():
            if stage.state == "running":
                stage.state, stage.cause = state, cause


class Tracker:
    """Writes a run's status from `begin` on, to each of `files`."""

    def __init__(self, files: list[Address], run_id: str | None = None) -> None:
        self._files, self._status = files, RunStatus(run_id=run_id)
        self._folders: dict[str, Address] = {}
        self._writing, self._ended = threading.Lock(), threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Tracker:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._ended.set()
        if self._heart.ident is None:
            return
        if error is None:
            self._status.end("done", 0)
            self._write()
            return
        failure = as_failure(error)
        self._status.end("failed", failure.exit_status, without_secrets(failure))
        with suppress(Exception):  # The store itself may be what failed.
            self._write()

    def begin(self) -> None:
        if self._heart.ident is None:
            self._write()
            self._heart.start()

    def note(self, name: str, state: Any, folder: Address | None = None) -> StageStatus:
        stage = self._status.stages.setdefault(name, StageStatus())
        stage.state = state
        if folder:
            self._folders[name] = folder
        return stage

    @contextmanager
    def running(self, name: str, folder: Address) -> Iterator[None]:
        stage = self.note(name, "running", folder)

        def record(done: int | None, total: int, unit: str, note: str) -> None:
            stage.done, stage.total, stage.unit, stage.note = done, total, unit, note

        self._write()
        with progress_to(record):
            yield
        stage.state, stage.done, stage.note, stage.heartbeat = "done", stage.total, "", _now()

    def _beat(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_HEARTBEATS):
            try:
                self._write()
            except Exception:
                print(without_secrets(traceback.format_exc()))  # The next one may get through.

    def _write(self) -> None:
        with self._writing:
            self._status.heartbeat = _now()
            for file in self._files:
                for name, stage in list(self._status.stages.items()):
                    folder = self._folders.get(name)
                    stage.out = folder.path_from(file.follow("..")) if folder else None
                    if stage.state == "running":
                        stage.heartbeat = self._status.heartbeat
                file.write_json(self._status.model_dump(mode="json"))


def read_status(folder: Address, dead_seconds: float) -> RunStatus | None:
    record = (folder / RUN_STATUS).read_json() or (folder / STAGE_STATUS).read_json()
    if record is None:
        return None
    if record.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{folder} has a status that this cage-ray cannot read. Upgrade cage-ray.")
    status = RunStatus.model_validate(record)
    silent = (_now() - status.heartbeat).total_seconds()
    if status.state == "running" and silent > dead_seconds:
        cause = f"The run has had no heartbeat for {silent:.0f} s. The same command resumes it."
        status.end("dead", InfrastructureError.exit_status, cause)
    return status
