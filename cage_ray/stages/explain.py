"""explain: adds an explanation to each question, and the likelihood of its references."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from cage_ray.data.schema import (
    EXPLAINED,
    Row,
    any_is_oracle,
    is_from_a_stage,
    rows_of,
    with_columns,
)
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.metrics.consensus import consensus
from cage_ray.models import kinds
from cage_ray.runtime.jobs import ShardJob
from cage_ray.stages.inputs import Inputs, Outline
from cage_ray.stages.prompts import check_prompt, choose_prompt, render_prompt, require_causal
from cage_ray.stages.settings import Explain
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome, digest

_FULL_STOP = re.compile(r"\.(?!\S)")


def check(settings: Explain, outline: Outline) -> Outline:
    require_causal(outline)
    window = kinds.window(outline.config)
    if settings.max_new_tokens > window - 2:
        raise InputError(
            f"{outline.model_name} takes {window} tokens, which leaves no room for a prompt. "
            "Lower --max-new-tokens."
        )
    if not settings.temperature and (settings.samples > 1 or settings.top_p < 1):
        raise InputError("--samples and --top-p draw at random. Give a --temperature, such as 0.7.")
    predicted = is_from_a_stage(outline.data.schema, "prediction")
    check_prompt(choose_prompt(settings.prompt, outline), outline.data, has_answers=predicted)
    return outline.adding(_columns(settings))


def _columns(settings: Explain) -> list[str]:
    return [*EXPLAINED, *["candidates"] * (settings.samples > 1), *["prompt"] * settings.is_preview]


def run(settings: Explain, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    from cage_ray.runtime.shard_runner import map_shards

    make_worker = partial(_Worker, settings, choose_prompt(settings.prompt, inputs.outline()))
    job = ShardJob.from_settings(
        dict(settings), title=title, model=inputs.model, make_worker=make_worker
    )
    outcome = map_shards(job, inputs.data, folder)
    results = outcome.results
    if settings.is_preview and not results["shards_resumed"]:
        results["rows_in_all"] = inputs.data.rows_without_limit()
        pace = results["model_seconds"] / results["rows"] / outcome.hardware["workers"]
        results["estimated_seconds_for_all"] = round(pace * results["rows_in_all"])
    return outcome


class _Worker:
    def __init__(self, settings: Explain, prompt: Template, model: Path, compute: Any) -> None:
        from cage_ray.models.explainer import Explainer
        from cage_ray.models.sampling import Sampling

        self._settings, self._prompt = settings, prompt
        sampling = Sampling(settings.temperature, settings.top_p) if settings.temperature else None
        self._explainer = Explainer(
            model, compute, settings.max_new_tokens, settings.max_prompt_tokens, sampling
        )

    def __call__(
        self, table: pa.Table, progress: Callable[[int], None]
    ) -> tuple[pa.Table, dict[str, int]]:
        settings, fields = self._settings, self._prompt.fields
        # The label is not read, so it cannot reach a prompt.
        rows = rows_of(table, {"choices", "prediction", "references", *fields})
        prompts = [render_prompt(self._prompt, row, "prediction") for row in rows]
        drawn = self._candidates(rows, prompts, progress)
        candidates = [[one.explanation for one in row] for row in drawn]
        pick = consensus if settings.choose == "consensus" else lambda texts: 0
        chosen = [row[pick(texts)] for row, texts in zip(drawn, candidates, strict=True)]
        columns = {
            "explanation": [one.explanation for one in chosen],
            "finish_reason": [one.finish_reason for one in chosen],
            "reference_logprob": [row[0].reference_logprob for row in drawn],
            "reference_tokens": [row[0].reference_tokens for row in drawn],
            "candidates": candidates,
            "prompt": self._explainer.as_read(prompts) if settings.is_preview else [],
        }
        counts = {
            "truncated": sum(one.truncated for one in chosen),
            "cut_off": columns["finish_reason"].count("length"),
            "empty": columns["explanation"].count(""),
        }
        read = {"prediction" if field == "answer" else field for field in fields}
        written = {name: columns[name] for name in _columns(settings)}
        return with_columns(table, written, any_is_oracle(table.schema, read)), counts

    def _candidates(
        self, rows: list[Row], prompts: list[str], progress: Callable[[int], None]
    ) -> list[list[Any]]:
        settings, samples, texts_done = self._settings, self._settings.samples, 0

        def count_rows(texts: int) -> None:
            nonlocal texts_done
            progress((texts_done + texts) // samples - texts_done // samples)
            texts_done += texts

        seeds = [
            [int(digest([settings.seed, row["id"], sample]), 16) for sample in range(samples)]
            for row in rows
            if settings.temperature
        ]
        references = [row["references"] for row in rows]
        made = list(map(self._cut, self._explainer.explain(prompts, references, count_rows, seeds)))
        return [made[start : start + samples] for start in range(0, len(made), samples)]

    def _cut(self, made: Any) -> Any:
        if self._settings.first_sentence and (stop := _FULL_STOP.search(made.explanation)):
            made = made._replace(explanation=made.explanation[: stop.end()], finish_reason="stop")
        words, most = made.explanation.split(), self._settings.max_words
        if most and len(words) > most:
            made = made._replace(explanation=" ".join(words[:most]), finish_reason="length")
        return made
