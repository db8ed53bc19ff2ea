"""The data and model that a stage's settings name, and checks that stages share."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from cage_ray.data.questions import Questions, Summary, open_questions
from cage_ray.data.schema import with_columns
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.stages.settings import Settings
from cage_ray.store.address import Address
from cage_ray.store.model_source import ModelSource, find_model


@dataclass(frozen=True)
class Outline:
    """What a check needs. A recipe can foresee it before the inputs exist."""

    data: Summary
    dev: Summary | None = None
    model_name: str = ""
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def tables(self) -> list[Summary]:
        return [self.data, self.dev] if self.dev else [self.data]

    def adding(self, columns: Collection[str]) -> "Outline":
        """The outline of a stage's output, which is its data with these columns."""
        empty = self.data.schema.empty_table()
        schema = (with_columns(empty, {name: [] for name in columns}) if columns else empty).schema
        return replace(self, data=replace(self.data, schema=schema))

    def remembering(self, memory: dict[str, Any]) -> "Outline":
        """The outline of a training stage's output, which is its model with this memory."""
        return replace(self, config=self.config | {kinds.MEMORY: memory})


class Inputs:
    data: Questions
    model: ModelSource
    dev: Questions | None = None
    submission: Address | None = None

    def __init__(self, settings: Settings, skip: Collection[str] = ()) -> None:
        """`skip` names the inputs that an earlier stage has yet to make."""
        named = {name: value for name, value in settings if value and name not in skip}
        self.fingerprints = {}
        if "data" in named:
            self.data = open_questions(named["data"], settings.limit)
            self.fingerprints["data"] = self.data.fingerprint
        if "dev" in named:
            self.dev = open_questions(named["dev"])
            self.fingerprints["dev"] = self.dev.fingerprint
        if "model" in named:
            self.model = find_model(named["model"])
            self.fingerprints["model"] = self.model.fingerprint
        if "submission" in named:
            self.submission = Address.parse(named["submission"])
            if not self.submission.is_file():
                raise InputError(f"There is no file {named['submission']}. Check the path.")
            self.fingerprints["submission"] = self.submission.checksum()

    def outline(self, **foreseen: Any) -> Outline:
        known: dict[str, Any] = {
            name: getattr(self, name).summary
            for name in ("data", "dev")
            if name in self.fingerprints
        }
        if "model" in self.fingerprints:
            known |= {"model_name": self.model.name, "config": self.model.config}
        return Outline(**known, **foreseen)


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
