"""Runs a recipe's stages in order, each at OUT/<stage>/<key>, reusing those that are done."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cage_ray.errors import InputError, UnexpectedResult
from cage_ray.recipes.expectations import misses
from cage_ray.recipes.recipe import Step, load_recipe
from cage_ray.recipes.runs import RESULTS, run_folder
from cage_ray.runtime.cluster import in_a_job
from cage_ray.stages.execution import Work, check_cluster, stage_module
from cage_ray.stages.inputs import Inputs, Outline
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder, require_free
from cage_ray.store.manifest import FORMAT_VERSION, Manifest
from cage_ray.store.status import RUN_STATUS, Tracker

_MARKER = "_recipe.json"
_FROM_MANIFEST = ("seconds", "results", "settings", "inputs", "versions", "precision", "hardware")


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
        made = self.manifest.model_dump(include=set(_FROM_MANIFEST)) if self.manifest else {}
        return {
            "stage": self.step.settings.stage,
            "status": self.status,
            "key": self.folder and self.folder.key,
            "out": self.folder and str(self.folder.address),
            **{name: made.get(name) for name in _FROM_MANIFEST},
        }


Plan = dict[str, PlannedStage]


def run_recipe(
    recipe: str,
    out: Address,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    run_id: str | None = None,
    fresh: bool = False,
) -> dict[str, Any]:
    """The results, whose `unexpected` lists those outside their ranges."""
    if fresh and not run_id:
        raise InputError("--fresh needs a --run-id, by which a retry finds its own work. Give one.")
    require_free(out, _MARKER)
    folders = [run_folder(out, run_id), out] if run_id else [out]
    root = folders[0] if fresh else out

    with suppress(UnexpectedResult), Tracker([f / RUN_STATUS for f in folders], run_id) as tracker:

        def begin() -> None:
            (out / _MARKER).write_json_once({"format_version": FORMAT_VERSION})
            tracker.begin()

        # Nobody sees a scheduled run's messages, so its status must hold even a mistake.
        if not dry_run and (run_id or in_a_job()):
            begin()
        plan = _checked_plan(load_recipe(recipe, overrides), root)
        if dry_run:
            return _results(plan, run_id)
        if to_run := [stage.step.settings for stage in plan.values() if not stage.manifest]:
            check_cluster(to_run, out)
        for name in plan:
            tracker.note(name, "pending")
        begin()
        _run_stages(plan, root, tracker)
        results = _results(plan, run_id)
        for folder in folders:
            (folder / RESULTS).write_json(results)
        if results["unexpected"]:
            raise UnexpectedResult(" ".join(results["unexpected"]))
    return results


def _checked_plan(steps: list[Step], root: Address) -> Plan:
    plan: Plan = {}
    for step in steps:
        plan[step.name] = _plan(step, plan, root)
    if not all(stage.manifest for stage in plan.values()):
        _check_ahead(plan)
    return plan


def _run_stages(plan: Plan, root: Address, tracker: Tracker) -> None:
    for name, stage in plan.items():
        if stage.work is None:
            plan[name] = stage = _plan(stage.step, plan, root)
        assert stage.work and stage.folder
        if stage.manifest:
            tracker.note(name, "reused", stage.folder.address)
            continue
        with tracker.running(name, stage.folder.address):
            stage.work.check()
            stage.manifest, stage.status = stage.work.run(stage.folder, name), "ran"


def _results(plan: Plan, run_id: str | None) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "run_id": run_id,
        "stages": {name: stage.record() for name, stage in plan.items()},
        "unexpected": [
            f"In the stage '{name}', {miss}"
            for name, stage in plan.items()
            if stage.manifest
            for miss in misses(stage.step.expected, stage.manifest.results)
        ],
    }


def _plan(step: Step, plan: Plan, out: Address) -> PlannedStage:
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


def _check_ahead(plan: Plan) -> None:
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
