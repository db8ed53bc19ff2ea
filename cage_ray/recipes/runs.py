"""Runs as they are found in the store: how one went, and how two differ."""

import re
import time
from pathlib import PurePath
from typing import Any

from cage_ray.errors import InfrastructureError, InputError
from cage_ray.recipes.recipe import RUNS
from cage_ray.stages.settings import INPUTS, STAGES
from cage_ray.store.address import Address
from cage_ray.store.manifest import MANIFEST, RESULTS, latest_output, read_manifest
from cage_ray.store.status import RunStatus, read_status

_SECONDS_BETWEEN_LOOKS = 5


def out_folder(recipe: str, out: str | None) -> Address:
    return Address.parse(out or f"runs/{PurePath(recipe).stem}")


def run_folder(out: Address, run_id: str) -> Address:
    if not re.fullmatch(r"\w[\w.:-]{0,99}", run_id, re.ASCII):
        raise InputError(f"{run_id!r} cannot be a --run-id. Use letters, digits and . : _ -")
    return out / RUNS / run_id


def look_at_run(
    out: Address, run_id: str | None, verify: bool, wait: bool, dead_seconds: float
) -> RunStatus:
    folder = run_folder(out, run_id) if run_id else out
    while (status := read_status(folder, dead_seconds)) and wait and status.state == "running":
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    if status is None and run_id:
        raise InfrastructureError(f"The run {run_id} has not started in {out}. Submit it again.")
    if status is None:
        raise InputError(f"{out} has no status. Give the folder that a command had as --out.")
    if verify:
        _verify(status, folder)
    return status


def _verify(status: RunStatus, folder: Address) -> None:
    causes = []
    for stage in status.stages.values():
        if stage.out and stage.state in ("done", "reused"):
            address = folder.follow(stage.out)
            manifest = read_manifest(address)
            damaged = manifest.damaged_files(address, weights_too=True) if manifest else [MANIFEST]
            if damaged:
                stage.state = "failed"
                stage.cause = f"Damaged or missing in {address}: {', '.join(damaged)}."
                causes.append(stage.cause)
    if causes:
        causes.append("The same command makes them again; delete damaged weights first.")
        status.state, status.exit_status = "failed", InfrastructureError.exit_status
        status.cause = "\n".join(filter(None, [status.cause, *causes]))


def differences(first: Address, second: Address) -> list[dict[str, Any]]:
    before, after = _facts(first), _facts(second)
    both = {stage for stage, _, _ in before} & {stage for stage, _, _ in after}
    return [
        {"stage": stage, "kind": kind, "name": name, "first": old, "second": new}
        for stage, kind, name in before | after
        if (old := before.get((stage, kind, name))) != (new := after.get((stage, kind, name)))
        and (stage in both or kind == "stage")
    ]


def _facts(folder: Address) -> dict[tuple[str, str, str], Any]:
    """Addresses and times are left out: they differ between runs that are otherwise alike."""
    if manifest := read_manifest(latest_output(folder)):
        stages = {manifest.stage: manifest.model_dump()}
    elif "stages" in (results := (folder / RESULTS).read_json() or {}):
        stages = results["stages"]
    else:
        raise InputError(f"{folder} has no finished run. Give the --out of a recipe or a stage.")
    facts: dict[tuple[str, str, str], Any] = {}
    for stage, record in stages.items():
        kinds = {
            "stage": {"command": record["stage"]},
            "input": record["inputs"],
            "setting": {name: v for name, v in record["settings"].items() if name not in INPUTS},
            "version": record["versions"],
            "hardware": record["hardware"] | {"precision": record["precision"]},
            "metric": {
                name: record["results"].get(name) for name in STAGES[record["stage"]].metrics
            },
        }
        facts |= {(stage, kind, name): v for kind in kinds for name, v in kinds[kind].items()}
    return facts
