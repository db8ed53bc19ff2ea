"""predict: adds a score for each choice, and the best one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from cage_ray.data.schema import PREDICTED, with_columns
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.runtime.jobs import ShardJob
from cage_ray.stages.choices import ChoiceTemplates, require_language_model
from cage_ray.stages.inputs import Inputs, Outline
from cage_ray.stages.settings import Predict
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome

# For a multiple-choice model that was trained elsewhere.
_USUAL_INPUT = {
    "question": "{context}",
    "option": "{lead_in} {choice}",
    "layout": "separate",
    "max_tokens": 512,
    "scorer": "classifier",
    "picks": "label",
}


def check(settings: Predict, outline: Outline) -> Outline:
    memory = _memory(settings, outline)
    if memory["scorer"] == "perplexity":
        require_language_model(outline)
    elif not kinds.trained_layout(outline.config):
        raise InputError(
            f"{outline.model_name} has not been trained to pick a choice. "
            "Give the --out of train-classifier, or use --scorer perplexity."
        )
    ChoiceTemplates.of(memory).check(outline.data)
    return outline.adding(PREDICTED)


def run(settings: Predict, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    from cage_ray.runtime.shard_runner import map_shards

    outline = inputs.outline()
    make_worker = partial(_Worker, settings, outline)
    job = ShardJob.from_settings(
        dict(settings), title=title, model=inputs.model, make_worker=make_worker
    )
    return map_shards(job, inputs.data, folder)


def _memory(settings: Predict, outline: Outline) -> dict[str, Any]:
    given = settings.model_dump(include=set(_USUAL_INPUT), exclude_none=True)
    return _USUAL_INPUT | outline.config.get(kinds.MEMORY, {}) | given


class _Worker:
    def __init__(self, settings: Predict, outline: Outline, model: Path, compute: Any) -> None:
        from cage_ray.models.classifier import Classifier
        from cage_ray.models.perplexity import CausalPerplexity, MaskedPerplexity

        memory = _memory(settings, outline)
        self._templates = ChoiceTemplates.of(memory)
        if memory["scorer"] == "classifier":
            self._scorer: Any = Classifier(model, compute, memory["layout"], memory["max_tokens"])
        else:
            kind = CausalPerplexity if kinds.is_causal(outline.config) else MaskedPerplexity
            self._scorer = kind(model, compute, memory["max_tokens"])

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
