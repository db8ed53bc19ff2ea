"""Reading a recipe: its variables, and its named stages with their settings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from cage_ray.errors import InputError, suggest
from cage_ray.recipes.expectations import Ranges, parse_ranges
from cage_ray.stages.settings import STAGES, Settings, parse_settings
from cage_ray.store.address import Address

RUNS = "runs"
"""The folder, beside those of the stages, for runs that have an id."""

_SHIPPED = {path.stem: path for path in Path(__file__).parent.glob("*.yaml")}
_NAME = re.compile(r"[A-Za-z][\w-]*")
_REFERENCE = re.compile(rf"\$({_NAME.pattern})")
_TABLE_STAGES, _MODEL_STAGES = (
    ("prepare", "explain", "predict"),
    ("train-explainer", "train-classifier"),
)
_TAKES = {"data": _TABLE_STAGES, "dev": _TABLE_STAGES, "model": _MODEL_STAGES}


@dataclass(frozen=True)
class Step:
    name: str
    settings: Settings
    needs: dict[str, str]
    """For each setting that is an earlier stage's output, that stage's name."""
    expected: Ranges


def load_recipe(name: str, overrides: Iterable[str] = ()) -> list[Step]:
    document = _read(name)
    variables = _mapping(document.get("variables") or {}, "variables")
    stages = _mapping(document.get("stages"), "stages")
    stages = {key: _mapping(values, f"stage '{key}'") for key, values in stages.items()}
    for override in overrides:
        _apply(override, variables, stages)
    steps: dict[str, Step] = {}
    for key, values in stages.items():
        try:
            steps[key] = _step(key, values, variables, steps)
        except InputError as error:
            raise InputError(f"In the stage '{key}': {error}") from None
    if not steps:
        raise InputError(f"{name} has no stages. Add one under 'stages'.")
    return list(steps.values())


def _read(name: str) -> dict[str, Any]:
    file = Address.parse(str(_SHIPPED.get(name, name)))
    if not file.is_file():
        raise InputError(f"There is no recipe or file named {name}. {suggest(name, _SHIPPED)}")
    try:
        document = _mapping(YAML(typ="safe", pure=True).load(file.read()), name)
    except YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None
    for key in document:
        if key not in (known := ("variables", "stages")):
            raise InputError(f"{name} has an unknown key '{key}'. {suggest(key, known)}")
    return document


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"In a recipe, {what} must be a mapping. Write it as 'key: value' lines.")
    return {str(key): item for key, item in value.items()}


def _apply(override: str, variables: dict[str, Any], stages: dict[str, dict[str, Any]]) -> None:
    key, equals, value = override.partition("=")
    stage, dot, setting = key.partition(".")
    if not equals:
        raise InputError(f"--set {override} has no value. Write it as KEY=VALUE.")
    if dot and stage in stages:
        stages[stage][setting.replace("-", "_")] = value
    elif dot:
        raise InputError(f"--set {key}: there is no stage '{stage}'. {suggest(stage, stages)}")
    elif key in variables:
        variables[key] = value
    else:
        known = [*variables, *(f"{name}.{key}" for name in stages if key in stages[name])]
        fix = suggest(key, known) if known else "Write STAGE.SETTING=VALUE."
        raise InputError(f"--set {key}: the recipe has no such variable. {fix}")


def _step(
    name: str, values: dict[str, Any], variables: dict[str, Any], earlier: dict[str, Step]
) -> Step:
    if not _NAME.fullmatch(name) or name in (*variables, RUNS):
        raise InputError(f"its name must be a word, and not '{RUNS}' or a variable's. Rename it.")
    kind = str(values.pop("run", ""))
    if kind not in STAGES:
        raise InputError(f"'run' must name a command, and is {kind!r}. {suggest(kind, STAGES)}")
    if "out" in values:
        raise InputError("a recipe places each stage's output itself. Remove 'out'.")
    expected = parse_ranges(values.pop("expect", {}), STAGES[kind].metrics)
    needs = {}
    for setting, value in values.items():
        if not (reference := isinstance(value, str) and _REFERENCE.fullmatch(value)):
            continue
        target = reference[1]
        if target in variables:
            values[setting] = variables[target]
        elif target in earlier:
            needs[setting] = target
        else:
            known = [f"${key}" for key in (*variables, *earlier)]
            fix = suggest(value, known) if known else "Define it first."
            raise InputError(f"{value} is not a variable or an earlier stage. {fix}")
    settings = parse_settings(STAGES[kind], values | {"out": name})
    for setting, target in needs.items():
        if (made_by := earlier[target].settings.stage) not in _TAKES.get(setting, ()):
            raise InputError(
                f"'{setting}' cannot be ${target}, the output of {made_by}. Name another stage."
            )
    return Step(name, settings, needs, expected)
