"""Runs a recipe's stages in order, each at OUT/<stage>/<key>, reusing those that are done."""

from dataclasses import dataclass, replace
from typing import Any

from cage_ray.errors import InputError
from cage_ray.recipes.recipe import Step
from cage_ray.stages.execution import Work, stage_module
from cage_ray.stages.inputs import Inputs, Outline
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder, require_free
from cage_ray.store.manifest import FORMAT_VERSION, Manifest

_MARKER = "_recipe.json"


@dataclass
class PlannedStage:
    step: Step
    inputs: Inputs
    work: Work | None = None
    """None until every input exists, since a key is made from their content."""
    folder: StageFolder | None = None
    manifest: Manifest | None = None
    status: str = "would run"

    def record(self) -> dict[str, Any]:
        return {
            "stage": self.step.settings.stage,
            "status": self.status,
            "key": self.folder and self.folder.key,
            "out": self.folder and str(self.folder.address),
            "seconds": self.manifest and self.manifest.seconds,
            "results": self.manifest and self.manifest.results,
        }


def run_recipe(steps: list[Step], out: Address, dry_run: bool = False) -> dict[str, Any]:
    require_free(out, _MARKER)
    plan: dict[str, PlannedStage] = {}
    for step in steps:
        plan[step.name] = _plan(step, plan, out)
    if not all(stage.manifest for stage in plan.values()):
        _check_ahead(plan)
    if not dry_run:
        (out / _MARKER).write_json_if_absent({"format_version": FORMAT_VERSION})
        for step in steps:
            if plan[step.name].work is None:
                plan[step.name] = _plan(step, plan, out)
            stage = plan[step.name]
            if stage.work and not stage.manifest:
                stage.manifest, stage.status = stage.work.run(stage.folder, step.name), "ran"
    results = {
        "format_version": FORMAT_VERSION,
        "stages": {name: stage.record() for name, stage in plan.items()},
    }
    if not dry_run:
        (out / "results.json").write_json(results)
    return results


def _plan(step: Step, plan: dict[str, PlannedStage], out: Address) -> PlannedStage:
    made = {
        setting: str(plan[name].record()["out"])
        for setting, name in step.needs.items()
        if plan[name].manifest
    }
    settings, waiting = step.settings.model_copy(update=made), step.needs.keys() - made.keys()
    try:
        inputs = Inputs(settings, skip=waiting)
    except InputError as error:
        raise InputError(f"In the stage '{step.name}': {error}") from None
    if waiting:
        return PlannedStage(step, inputs)
    work = Work(settings, inputs)
    folder = work.folder(out / step.name / work.key)
    manifest = folder.finished()
    return PlannedStage(step, inputs, work, folder, manifest, "reused" if manifest else "would run")


def _check_ahead(plan: dict[str, PlannedStage]) -> None:
    """Check every stage against what its inputs will be, so that none fails after hours."""
    outputs: dict[str, Outline] = {}
    for name, stage in plan.items():
        if stage.manifest:
            continue
        foreseen: dict[str, Any] = {}
        for setting, source in stage.step.needs.items():
            if source in outputs and setting == "model":
                foreseen |= {"model_name": f"${source}", "config": outputs[source].config}
            elif source in outputs:
                foreseen[setting] = replace(outputs[source].data, name=f"${source}")
        settings = stage.step.settings
        try:
            outputs[name] = stage_module(settings).check(settings, stage.inputs.outline(**foreseen))
        except InputError as error:
            raise InputError(f"In the stage '{name}': {error}") from None
