"""A recipe's file, with the overrides of --set applied."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML, YAMLError

from cage_ray.errors import InputError, suggest
from cage_ray.stages.settings import STAGES
from cage_ray.store.address import Address

_SHIPPED = {path.stem: path for path in Path(__file__).parent.glob("*.yaml")}


class Given(str):
    """A value from --set, which remembers its key so that a report can state the change."""

    key: str

    @property
    def change(self) -> str:
        return f"{self.key}={self}"


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    title: str = ""
    notes: list[str] = []
    variables: dict[str, Any] = {}
    for_each: dict[str, Any] = {}
    defaults: dict[str, dict[str, Any]] = {}
    stages: dict[str, dict[str, Any]]
    report: dict[str, str | dict[str, Any]] = {}


def read_document(name: str, overrides: Iterable[str]) -> Document:
    file = Address.parse(str(_SHIPPED.get(name, name)))
    if not file.is_file():
        raise InputError(f"There is no recipe or file named {name}. {suggest(name, _SHIPPED)}")
    try:
        content = YAML(typ="safe", pure=True).load(file.read())
    except YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None
    for key in content if isinstance(content, dict) else ():
        if key not in (known := Document.model_fields):
            raise InputError(f"{name} has an unknown key '{key}'. {suggest(str(key), known)}")
    try:
        document = Document.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the top"
        raise InputError(f"In {name}, at {place}: {problem['msg']}.") from None
    if not document.stages:
        raise InputError(f"{name} has no stages. Add one under 'stages'.")
    for command in document.defaults.keys() - {*STAGES, "all"}:
        raise InputError(f"'defaults' names '{command}'. {suggest(command, [*STAGES, 'all'])}")
    document.title = document.title or Path(name).stem
    for override in overrides:
        _apply(override, document)
    return document


def _apply(override: str, document: Document) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {key} has no value. Write it as KEY=VALUE.")
    value, stages = Given(text), document.stages
    value.key = key
    target, dot, setting = key.partition(".")
    setting = setting.replace("-", "_")
    if dot and target in stages:
        stages[target][setting] = value
    elif dot and (alike := [s for s in stages.values() if s.get("run") == target]):
        for stage in alike:
            stage[setting] = value
    elif dot:
        known = {*stages, *(str(stage.get("run")) for stage in stages.values())}
        raise InputError(f"--set {key}: there is no stage '{target}'. {suggest(target, known)}")
    elif key in document.variables:
        if text != str(document.variables[key]):
            document.variables[key] = value
    else:
        known = {*document.variables, *(f"{name}.{key}" for name in stages if key in stages[name])}
        fix = suggest(key, known) if known else "Write STAGE.SETTING=VALUE."
        raise InputError(f"--set {key}: the recipe has no such variable. {fix}")
