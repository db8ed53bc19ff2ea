"""predict: adds a score for each choice, and the best one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from cage_ray.data.schema import PREDICTED, with_columns
from cage_ray.runtime.jobs import ShardJob
from cage_ray.stages.choices import ChoiceTemplates, load_scorer, trained_input
from cage_ray.stages.inputs import Inputs, ModelOutline, Outline
from cage_ray.stages.settings import Predict
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome


def check(settings: Predict, outline: Outline) -> Outline:
    ChoiceTemplates.of(trained_input(outline.model, dict(settings))).check(outline.data)
    return outline.adding(PREDICTED)


def run(settings: Predict, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    from cage_ray.runtime.shard_runner import map_shards

    make_worker = partial(_Worker, settings, inputs.outline().model)
    job = ShardJob.from_settings(
        dict(settings), title=title, models=inputs.models, make_worker=make_worker
    )
    return map_shards(job, inputs.data, folder)


class _Worker:
    def __init__(
        self, settings: Predict, model: ModelOutline, folders: list[Path], compute: Any
    ) -> None:
        memory = trained_input(model, dict(settings))
        self._templates = ChoiceTemplates.of(memory)
        self._scorer = load_scorer(memory, model, folders[0], compute)

    def __call__(
        self, table: pa.Table, progress: Callable[[int], None]
    ) -> tuple[pa.Table, dict[str, int]]:
        scores, truncated = self._scorer.score(self._templates.render(table), progress)
        if self._templates.picks_other:
            scores = [row[::-1] for row in scores]
        predictions = [row.index(max(row)) for row in scores]
        columns: dict[str, list[Any]] = {"prediction": predictions, "scores": scores}
        oracle = self._templates.is_oracle(table.schema)
        return with_columns(table, columns, oracle), {"truncated": truncated}
