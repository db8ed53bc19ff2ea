"""explain: adds an explanation to each question, and the likelihood of its references."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from cage_ray.data.schema import EXPLAINED, is_from_a_stage, rows_of, with_columns
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.runtime.jobs import ShardJob
from cage_ray.stages.inputs import Inputs, Outline
from cage_ray.stages.prompts import check_prompt, choose_prompt, render_prompt, require_causal
from cage_ray.stages.settings import Explain
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome


def check(settings: Explain, outline: Outline) -> Outline:
    require_causal(outline)
    window = kinds.window(outline.config)
    if settings.max_new_tokens > window - 2:
        raise InputError(
            f"{outline.model_name} takes {window} tokens, which leaves no room for a prompt. "
            "Lower --max-new-tokens."
        )
    predicted = is_from_a_stage(outline.data.schema, "prediction")
    check_prompt(choose_prompt(settings.prompt, outline), outline.data, has_answers=predicted)
    return outline.adding(EXPLAINED)


def run(settings: Explain, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    from cage_ray.runtime.shard_runner import map_shards

    make_worker = partial(_Worker, settings, choose_prompt(settings.prompt, inputs.outline()))
    job = ShardJob.from_settings(
        dict(settings), title=title, model=inputs.model, make_worker=make_worker
    )
    return map_shards(job, inputs.data, folder)


class _Worker:
    def __init__(self, settings: Explain, prompt: Template, model: Path, compute: Any) -> None:
        from cage_ray.models.explainer import Explainer

        self._prompt = prompt
        self._explainer = Explainer(
            model, compute, settings.max_new_tokens, settings.max_prompt_tokens
        )

    def __call__(
        self, table: pa.Table, progress: Callable[[int], None]
    ) -> tuple[pa.Table, dict[str, int]]:
        # The label is not read, so it cannot reach a prompt.
        rows = rows_of(table, {"choices", "prediction", "references", *self._prompt.fields})
        prompts = [render_prompt(self._prompt, row, "prediction") for row in rows]
        results = self._explainer.explain(prompts, [row["references"] for row in rows], progress)
        columns = {name: [getattr(result, name) for result in results] for name in EXPLAINED}
        counts = {
            "truncated": sum(result.truncated for result in results),
            "cut_off": columns["finish_reason"].count("length"),
            "empty": columns["explanation"].count(""),
        }
        return with_columns(table, columns), counts
