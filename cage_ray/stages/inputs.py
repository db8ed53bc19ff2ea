"""The data and model that a stage's settings name, and checks that stages share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from cage_ray.data.file_questions import Reading
from cage_ray.data.questions import Questions, Summary
from cage_ray.data.schema import question_texts, with_columns
from cage_ray.data.sources import open_questions
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.stages.settings import FILES, INPUTS, MODELS, READING, TABLES, Settings, listed
from cage_ray.store.address import Address
from cage_ray.store.model_source import ModelSource, find_model


@dataclass(frozen=True)
class ModelOutline:
    name: str = ""
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def memory(self) -> dict[str, Any]:
        """How a training stage put its data to this model."""
        return self.config.get(kinds.MEMORY, {})

    def refusal(self, reason: str) -> InputError:
        return InputError(f"{self.name} is a {self.config.get('model_type')} model, which {reason}")


@dataclass(frozen=True)
class Outline:
    """What a check needs. A recipe can foresee it before the inputs exist."""

    data: Summary
    dev: Summary | None = None
    more_data: Sequence[Summary] = ()
    against: Sequence[Summary] = ()
    model: ModelOutline = field(default_factory=ModelOutline)
    classifier: ModelOutline | None = None

    @property
    def tables(self) -> list[Summary]:
        return [self.data, self.dev] if self.dev else [self.data]

    def adding(self, columns: Collection[str]) -> Outline:
        """The outline of a stage's output, which is its data with these columns."""
        empty = self.data.schema.empty_table()
        schema = (with_columns(empty, {name: [] for name in columns}) if columns else empty).schema
        return replace(self, data=replace(self.data, schema=schema))

    def remembering(self, memory: dict[str, Any]) -> Outline:
        """The outline of a training stage's output, which is its model with this memory."""
        config = self.model.config | {kinds.MEMORY: memory}
        return replace(self, model=replace(self.model, config=config))


Opened = dict[Any, Any]
"""Inputs that are open already. A recipe's stages share them, so that each is read once."""


def reading_of(settings: Settings) -> Reading:
    return Reading(**settings.model_dump(include=set(READING)))


class Inputs:
    def __init__(
        self, settings: Settings, waiting: Collection[str] = (), opened: Opened | None = None
    ) -> None:
        """`waiting` has the names of inputs that an earlier stage has yet to make."""
        self._settings, self._opened = settings, {} if opened is None else opened
        self._names = {setting: listed(getattr(settings, setting, None)) for setting in INPUTS}
        self.fingerprints = {}
        for setting, names in self._names.items():
            found = [self._open(setting, name) for name in names if name not in waiting]
            marks = [item.checksum() if setting in FILES else item.fingerprint for item in found]
            if marks:
                self.fingerprints[setting] = "+".join(marks)

    def _open(self, setting: str, name: str) -> Any:
        if setting in FILES:
            if not Address.parse(name).is_file():
                raise InputError(f"There is no file {name}. Check the path.")
            return Address.parse(name)
        limit = None if setting == "dev" else self._settings.limit
        how = (name,) if setting in MODELS else (name, limit, reading_of(self._settings))
        if how not in self._opened:
            self._opened[how] = (find_model if setting in MODELS else open_questions)(*how)
        return self._opened[how]

    def tables(self, setting: str) -> list[Questions]:
        return [self._open(setting, name) for name in self._names[setting]]

    def file(self, setting: str) -> Address | None:
        return next((self._open(setting, name) for name in self._names[setting]), None)

    @property
    def data(self) -> Questions:
        return self.tables("data")[0]

    @property
    def dev(self) -> Questions | None:
        return next(iter(self.tables("dev")), None)

    @property
    def models(self) -> list[ModelSource]:
        return [self._open(setting, name) for setting in MODELS for name in self._names[setting]]

    def outline(self, foreseen: Mapping[str, Outline] | None = None) -> Outline:
        """`foreseen` has an outline for each name that is waiting."""
        ahead = foreseen or {}
        data, dev, against = (
            [
                replace(ahead[name].data, name=name)
                if name in ahead
                else self._open(setting, name).summary
                for name in self._names[setting]
            ]
            for setting in TABLES
        )
        models = {
            setting: ModelOutline(
                name, (ahead[name].model if name in ahead else self._open(setting, name)).config
            )
            for setting in MODELS
            for name in self._names[setting]
        }
        return Outline(data[0], next(iter(dev), None), data[1:], against, **models)

    def rows_shared_with_dev(self) -> int | None:
        if self.dev is None:
            return None
        trained_on = set(question_texts(self.data.table()))
        return sum(text in trained_on for text in question_texts(self.dev.table()))


def require_choices(data: Summary) -> None:
    if data.with_choices < data.rows:
        raise InputError(
            f"{data.rows - data.with_choices} of the {data.rows} rows of {data.name} have no "
            "choices to pick from. Give data with choices in every row."
        )


def require_type(data: Summary, column: str, kind: str) -> None:
    """A user's own column may have a stage's name, and hold something else."""
    accepted = {
        "text": (pa.types.is_string, pa.types.is_large_string),
        "numbers": (pa.types.is_integer, pa.types.is_floating),
    }[kind]
    if column in data.schema.names:
        found = data.schema.field(column).type
        if not any(test(found) for test in (pa.types.is_null, *accepted)):
            raise InputError(
                f"The column '{column}' of {data.name} holds {found}, and must hold {kind}. "
                "Convert it, or rename it."
            )
