"""Runs a recipe's stages in order, each at OUT/<stage>/<key>, reusing those that are done."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cage_ray.errors import InfrastructureError, InputError, UnexpectedResult
from cage_ray.recipes.expectations import misses
from cage_ray.recipes.figures import tables
from cage_ray.recipes.recipe import Recipe, Step
from cage_ray.recipes.runs import run_folder
from cage_ray.report.files import with_examples, write_report
from cage_ray.runtime.cluster import in_a_job
from cage_ray.stages.execution import Work, check_cluster, stage_module
from cage_ray.stages.inputs import Inputs, Opened, Outline
from cage_ray.stages.settings import INPUTS
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder, require_free
from cage_ray.store.manifest import FORMAT_VERSION, RECIPE_MARKER, Manifest
from cage_ray.store.status import RUN_STATUS, Tracker

_FROM_MANIFEST = ("seconds", "results", "inputs", "versions", "precision", "hardware")


@dataclass
class PlannedStage:
    step: Step
    inputs: Inputs
    work: Work | None = None
    """None until every input exists, since a key is made from their content."""
    folder: StageFolder | None = None
    manifest: Manifest | None = None
    status: str = "would run"

    def record(self, out: Address) -> dict[str, Any]:
        """With no address but those that the user gave, so that results can be shared."""
        made = self.manifest.model_dump(include=set(_FROM_MANIFEST)) if self.manifest else {}
        return {
            "stage": self.step.settings.stage,
            "status": self.status,
            "key": self.folder and self.folder.key,
            "out": self.folder and self.folder.address.path_from(out),
            "needs": sorted(self.step.needs),
            "changes": sorted(self.step.changes),
            "settings": self.step.settings.model_dump(exclude={"out"}),
            **{name: made.get(name) for name in _FROM_MANIFEST},
        }


Plan = dict[str, PlannedStage]


def run_recipe(
    name: str,
    out: Address,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    run_id: str | None = None,
    fresh: bool = False,
    only: Sequence[str] = (),
) -> dict[str, Any]:
    """The results, whose `unexpected` lists those outside their ranges."""
    if fresh and not run_id:
        raise InputError("--fresh needs a --run-id, by which a retry finds its own work. Give one.")
    require_free(out, RECIPE_MARKER)
    folders = [run_folder(out, run_id), out] if run_id else [out]
    root = folders[0] if fresh else out

    with suppress(UnexpectedResult), Tracker([f / RUN_STATUS for f in folders], run_id) as tracker:

        def begin() -> None:
            (out / RECIPE_MARKER).write_json_once({"format_version": FORMAT_VERSION})
            tracker.begin()

        # Nobody sees a scheduled run's messages, so its status must hold even a mistake.
        if not dry_run and (run_id or in_a_job()):
            begin()
        recipe = Recipe(name, overrides)
        plan = _checked_plan(recipe, only, root)
        if dry_run:
            return _results(recipe, plan, out, run_id)
        if to_run := [stage.step.settings for stage in plan.values() if not stage.manifest]:
            check_cluster(to_run, out)
        for stage_name in plan:
            tracker.note(stage_name, "pending")
        begin()
        _run_stages(plan, root, recipe.opened, tracker)
        results = _results(recipe, _with_earlier_work(plan, recipe, root), out, run_id)
        write_report(results, out, folders)
        if results["unexpected"]:
            raise UnexpectedResult(" ".join(results["unexpected"]))
    return results


def _checked_plan(recipe: Recipe, only: Sequence[str], root: Address) -> Plan:
    tables(recipe, {})
    plan: Plan = {}
    for step in recipe.steps_for(only):
        plan[step.name] = _plan(step, plan, root, recipe.opened)
    _check_ahead(plan)
    return plan


def _run_stages(plan: Plan, root: Address, opened: Opened, tracker: Tracker) -> None:
    for name, stage in plan.items():
        if stage.work is None:
            plan[name] = stage = _plan(stage.step, plan, root, opened)
        assert stage.work and stage.folder
        if stage.manifest:
            tracker.note(name, "reused", stage.folder.address)
            continue
        with tracker.running(name, stage.folder.address):
            stage.work.check()
            stage.manifest, stage.status = stage.work.run(stage.folder, name), "ran"


def _with_earlier_work(plan: Plan, recipe: Recipe, root: Address) -> Plan:
    """A recipe that is run part by part, with --only, keeps the finished parts in its report."""
    whole: Plan = {}
    for name, step in recipe.steps.items():
        if name in plan:
            whole[name] = plan[name]
        # Planning downloads a stage's inputs, so one that never started is passed over.
        elif step.needs <= whole.keys() and (root / name).entries():
            with suppress(InputError, InfrastructureError):  # This run did not ask for its inputs.
                if (stage := _plan(step, whole, root, recipe.opened)).manifest:
                    whole[name] = stage
    return whole


def _results(recipe: Recipe, plan: Plan, out: Address, run_id: str | None) -> dict[str, Any]:
    records = {name: stage.record(out) for name, stage in plan.items()}
    return {
        "format_version": FORMAT_VERSION,
        "run_id": run_id,
        "title": recipe.document.title,
        "notes": recipe.document.notes,
        "tables": [with_examples(table, records, out) for table in tables(recipe, records)],
        "stages": records,
        "unexpected": [
            f"In the stage '{name}', {miss}"
            for name, stage in plan.items()
            if stage.manifest
            for miss in misses(stage.step.expected, stage.manifest.results)
        ],
    }


def _plan(step: Step, plan: Plan, root: Address, opened: Opened) -> PlannedStage:
    made = {
        f"${name}": str(folder.address)
        for name in step.needs
        if plan[name].manifest and (folder := plan[name].folder)
    }
    located = {
        setting: [made.get(one, one) for one in value]
        if isinstance(value, list)
        else made.get(value, value)
        for setting, value in step.settings
        if setting in INPUTS
    }
    settings = step.settings.model_copy(update=located)
    waiting = {f"${name}" for name in step.needs} - made.keys()
    try:
        inputs = Inputs(settings, waiting, opened)
    except InputError as error:
        raise InputError(f"In the stage '{step.name}': {error}") from None
    if waiting:
        return PlannedStage(step, inputs)
    work = Work(settings, inputs)
    folder = work.folder(root / step.name / work.key)
    manifest = folder.finished()
    return PlannedStage(step, inputs, work, folder, manifest, "reused" if manifest else "would run")


def _check_ahead(plan: Plan) -> None:
    """Check every stage against what its inputs will be, so that none fails after hours."""
    foreseen: dict[str, Outline] = {}
    for name, stage in plan.items():
        if stage.manifest:
            continue
        settings = stage.step.settings
        try:
            outline = stage.inputs.outline(foreseen)
            foreseen[f"${name}"] = stage_module(settings).check(settings, outline)
        except InputError as error:
            raise InputError(f"In the stage '{name}': {error}") from None
