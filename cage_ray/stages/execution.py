"""What every stage goes through: its key, reuse, checks, the work, and the manifest."""

import importlib
import time
from datetime import UTC, datetime
from typing import Any

from cage_ray.stages.inputs import Inputs
from cage_ray.stages.settings import Settings
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Manifest, digest, library_versions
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

    def run(self, folder: StageFolder | None, title: str) -> Manifest:
        started, clock = datetime.now(UTC), time.monotonic()
        module = stage_module(self.settings)
        module.check(self.settings, self.inputs.outline())
        outcome = module.run(self.settings, self.inputs, folder, title)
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
        if folder:
            folder.commit(manifest)
        return manifest


def run_stage(settings: Settings) -> Manifest:
    work, out = Work(settings), dict(settings)["out"]
    folder = work.folder(Address.parse(out)) if out else None
    if folder and (manifest := folder.finished()):
        say(f"{settings.stage}: already done in {out}")
        return manifest
    return work.run(folder, settings.stage)
