"""What a stage asks the runtime to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from cage_ray.errors import InputError
from cage_ray.store.model_source import ModelSource

if TYPE_CHECKING:
    from cage_ray.models.hardware import Compute
    from cage_ray.models.objectives import Objective

ShardWorker = Callable[[pa.Table, Callable[[int], None]], tuple[pa.Table, dict[str, int]]]
"""Takes a table and reports rows as they finish. Gives the new table, and counts to add up."""


_MOST_SHRINK = 4**6


@dataclass(frozen=True, kw_only=True)
class Job:
    title: str
    models: list[ModelSource]
    workers: int | None
    device: str
    precision: str
    batch_tokens: int | None
    capacity_seconds: float
    stall_seconds: float
    shrink: int = 1

    def compute(self, device: str) -> Compute:
        from cage_ray.models.hardware import Compute

        return Compute(device, self.precision, self.batch_tokens, self.shrink)

    def with_smaller_batches(self) -> Self:
        """A quarter of the size, as each try means loading the model again."""
        if self.shrink >= _MOST_SHRINK:
            raise InputError(
                f"{self.models[0].name} runs out of memory even on the smallest batches. Use "
                "shorter inputs or larger machines or, in training, more workers with "
                "--zero-stage 3."
            )
        return replace(self, shrink=4 * self.shrink)

    @classmethod
    def from_settings(cls, settings: dict[str, Any], **others: Any) -> Self:
        values = settings | others
        return cls(**{part.name: values[part.name] for part in fields(cls) if part.name in values})


@dataclass(frozen=True, kw_only=True)
class ShardJob(Job):
    make_worker: Callable[[list[Path], Compute], ShardWorker]
    shard_rows: int | None

    def load_worker(self, device: str) -> ShardWorker:
        return self.make_worker([model.fetch() for model in self.models], self.compute(device))


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    make_objective: Callable[[Path, Compute], Objective]
    memory: dict[str, Any]
    """Saved in the exported model's config."""
    train: list[Any]
    dev: list[Any]
    epochs: float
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
        return max(1, round(self.epochs * self.steps_per_epoch))
