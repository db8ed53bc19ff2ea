"""explain: adds an explanation to each question, and the likelihood of its references."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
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
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.runtime.jobs import ShardJob
from cage_ray.stages.candidates import Chooser, check_choosing
from cage_ray.stages.inputs import Inputs, Outline, require_choices
from cage_ray.stages.prompts import check_prompt, choose_prompt, render_prompt, require_causal
from cage_ray.stages.settings import Explain
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome, digest

_FULL_STOP = re.compile(r"\.(?!\S)")


def check(settings: Explain, outline: Outline) -> Outline:
    require_causal(outline.model)
    window = kinds.window(outline.model.config)
    if settings.max_new_tokens > window - 2:
        raise InputError(
            f"{outline.model.name} takes {window} tokens, which leaves no room for a prompt. "
            "Lower --max-new-tokens."
        )
    check_choosing(settings, outline)
    prompt = choose_prompt(settings.prompt, outline)
    if settings.each_choice:
        require_choices(outline.data)
        if "answer" not in prompt.fields:
            raise InputError(
                f"The prompt {prompt.text!r} is the same for every choice. For --each-choice, "
                "train and explain with one that has {answer}."
            )
    predicted = is_from_a_stage(outline.data.schema, "prediction")
    check_prompt(prompt, outline.data, has_answers=predicted or settings.each_choice)
    return outline.adding(_columns(settings))


def _columns(settings: Explain) -> list[str]:
    if settings.each_choice:
        return ["candidates"]
    return [*EXPLAINED, *["candidates"] * (settings.samples > 1), *["prompt"] * settings.is_preview]


def run(settings: Explain, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    from cage_ray.runtime.shard_runner import map_shards

    make_worker = partial(_Worker, settings, inputs.outline())
    job = ShardJob.from_settings(
        dict(settings), title=title, models=inputs.models, make_worker=make_worker
    )
    outcome = map_shards(job, inputs.data, folder)
    results = outcome.results
    if settings.is_preview and not results["shards_resumed"]:
        results["rows_in_all"] = inputs.data.rows_without_limit()
        pace = results["model_seconds"] / results["rows"] / outcome.hardware["workers"]
        results["estimated_seconds_for_all"] = round(pace * results["rows_in_all"])
    return outcome


class _Worker:
    def __init__(
        self, settings: Explain, outline: Outline, models: list[Path], compute: Any
    ) -> None:
        from cage_ray.models.explainer import Explainer
        from cage_ray.models.sampling import Sampling

        self._settings, self._prompt = settings, choose_prompt(settings.prompt, outline)
        # First, so that the explainer sizes its cache by the memory that is left.
        self._chooser = Chooser(settings.choose, outline, models, compute)
        sampling = Sampling(settings.temperature, settings.top_p) if settings.temperature else None
        self._explainer = Explainer(
            models[0], compute, settings.max_new_tokens, settings.max_prompt_tokens, sampling
        )

    def __call__(
        self, table: pa.Table, progress: Callable[[int], None]
    ) -> tuple[pa.Table, dict[str, int]]:
        settings, read = self._settings, self._prompt.fields | self._chooser.columns
        # The label is not read, so it cannot reach a prompt.
        questions = rows_of(table, {"choices", "prediction", "references", *read})
        rows = list(_one_for_each_choice(questions)) if settings.each_choice else questions
        prompts = [render_prompt(self._prompt, row, "prediction") for row in rows]
        # A classifier takes about as long over a text as the explainer does.
        texts = len(rows) * settings.samples
        advance = _in_rows(progress, len(table), 2 * texts if settings.classifier else texts)
        drawn = self._draw(rows, prompts, advance)
        chosen = self._chooser.choose(rows, drawn, lambda done: advance(done * settings.samples))
        columns: dict[str, list[Any]] = {
            "explanation": [one.explanation for one in chosen],
            "finish_reason": [one.finish_reason for one in chosen],
            "reference_logprob": [row[0].reference_logprob for row in drawn],
            "reference_tokens": [row[0].reference_tokens for row in drawn],
            "candidates": [[one.explanation for one in row] for row in drawn],
            "prompt": self._explainer.as_read(prompts) if settings.is_preview else [],
        }
        if settings.each_choice:
            in_order = iter(columns["explanation"])
            columns["candidates"] = [list(islice(in_order, len(q["choices"]))) for q in questions]
        counts = {
            "truncated": sum(one.truncated for one in chosen),
            "cut_off": columns["finish_reason"].count("length"),
            "empty": columns["explanation"].count(""),
        }
        if "answer" in read and not settings.each_choice:
            read |= {"prediction"}
        written = {name: columns[name] for name in _columns(settings)}
        return with_columns(table, written, any_is_oracle(table.schema, read)), counts

    def _draw(
        self, rows: list[Row], prompts: list[str], progress: Callable[[int], None]
    ) -> list[list[Any]]:
        settings, samples = self._settings, self._settings.samples
        seeds = [
            [int(digest([settings.seed, row["id"], sample]), 16) for sample in range(samples)]
            for row in rows
            if settings.temperature
        ]
        references = [row["references"] for row in rows]
        made = list(map(self._cut, self._explainer.explain(prompts, references, progress, seeds)))
        return [made[start : start + samples] for start in range(0, len(made), samples)]

    def _cut(self, made: Any) -> Any:
        if self._settings.first_sentence and (stop := _FULL_STOP.search(made.explanation)):
            made = made._replace(explanation=made.explanation[: stop.end()], finish_reason="stop")
        words, most = made.explanation.split(), self._settings.max_words
        if most and len(words) > most:
            made = made._replace(explanation=" ".join(words[:most]), finish_reason="length")
        return made


def _one_for_each_choice(rows: list[Row]) -> Iterator[Row]:
    """References are of the right choice alone, and so are not scored."""
    for row in rows:
        for place in range(len(row["choices"])):
            yield row | {"prediction": place, "references": []}


def _in_rows(progress: Callable[[int], None], rows: int, steps: int) -> Callable[[int], None]:
    """Reports steps of work as the same share of the rows."""
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        progress((done + more) * rows // steps - done * rows // steps)
        done += more

    return advance
