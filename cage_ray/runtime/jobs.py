"""What a stage asks the runtime to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from cage_ray.store.model_source import ModelSource

if TYPE_CHECKING:
    from cage_ray.models.hardware import Compute
    from cage_ray.models.objectives import Objective

ShardWorker = Callable[[pa.Table, Callable[[int], None]], tuple[pa.Table, dict[str, float]]]
"""Takes a table and reports rows as they finish. Gives the new table, and counts to add up."""


@dataclass(frozen=True)
class _Job:
    title: str
    model: ModelSource
    workers: int | None
    device: str
    precision: str
    batch_tokens: int | None

    @classmethod
    def from_settings(cls, settings: dict[str, Any], **others: Any) -> Self:
        values = settings | others
        return cls(**{field.name: values[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class ShardJob(_Job):
    make_worker: Callable[[Path, "Compute"], ShardWorker]
    shard_rows: int | None


@dataclass(frozen=True)
class TrainingJob(_Job):
    make_objective: Callable[[Path, "Compute"], "Objective"]
    memory: dict[str, Any]
    """Saved in the exported model's config."""
    train: list[Any]
    dev: list[Any]
    epochs: int
    batch_size: int
    learning_rate: float
    warmup: float
    weight_decay: float
    seed: int
    zero_stage: int | None
    checkpoint_seconds: float

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.train) / self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch
