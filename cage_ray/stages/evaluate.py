"""evaluate: accuracy, BLEU and perplexity with their intervals, and comparisons of two arms."""

import json
import operator
from collections.abc import Iterator
from functools import partial, reduce
from statistics import fmean
from typing import Any

import pyarrow as pa

from cage_ray.data.questions import Questions, Summary
from cage_ray.data.ratings import rating_sheet, read_ratings
from cage_ray.data.schema import any_is_oracle, rows_of
from cage_ray.data.submissions import submission_file, with_submission
from cage_ray.errors import InputError
from cage_ray.metrics.intervals import mean_interval
from cage_ray.metrics.scores import scores
from cage_ray.metrics.tally import COLUMNS, Tally
from cage_ray.stages.inputs import Inputs, Outline, require_type
from cage_ray.stages.settings import Evaluate
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import EXAMPLES, RESULTS, Outcome, StoredFile
from cage_ray.store.shards import regroup
from cage_ray.terminal import ProgressBar

_ROWS_FOR_EACH_TASK = 4096
_ROWS_WORTH_RAY = 100_000  # Fewer are counted in less time than Ray takes to start.
_EXAMPLE_COUNT = 20
_SHOWN = ("id", "context", "lead_in", "choices", "label", "references", "published")
_SHOWN_IF_MADE = ("explanation", "prediction")


def check(settings: Evaluate, outline: Outline) -> Outline:
    if (settings.write_submission or settings.rating_sheet) and not settings.out:
        raise InputError("An answer file or a rating sheet needs a folder. Give --out.")
    if any(len(set(arm)) < len(arm) for arm in (settings.data, settings.against)):
        raise InputError("An output is given twice, and would pass for two seeds. Remove one.")
    if settings.submission:
        if outline.more_data or settings.write_submission or settings.rating_sheet:
            raise InputError("--submission scores one DATA, and writes no sheet. Remove the rest.")
        return outline
    for data in (outline.data, *outline.more_data, *outline.against):
        require_type(data, "explanation", "text")
        for column in ("prediction", "reference_logprob", "reference_tokens"):
            require_type(data, column, "numbers")
    if settings.rating_sheet or settings.ratings or settings.write_submission == "C":
        _require_column(outline.data, "explanation", "explain")
    if choices := {"A": 2, "B": 3}.get(settings.write_submission or ""):
        _require_column(outline.data, "prediction", "predict")
        if outline.data.most_choices != choices:
            raise InputError(
                f"Subtask {settings.write_submission} has {choices} choices, and "
                f"{outline.data.name} has {outline.data.most_choices}. Name its own subtask."
            )
    return outline


def _require_column(data: Summary, column: str, command: str) -> None:
    if column not in data.schema.names:
        raise InputError(f"{data.name} has no {column}s. Run {command} on it first.")


def run(settings: Evaluate, inputs: Inputs, folder: StageFolder | None, title: str) -> Outcome:
    outputs, seeds = inputs.tables("data") + inputs.tables("against"), len(settings.data)
    answers = inputs.file("submission")
    tallies = [
        _tally(settings, one, answers if place == 0 else None, title)
        for place, one in enumerate(outputs)
    ]
    _require_same_rows(outputs, tallies)
    results = scores(tallies[:seeds], tallies[seeds:], settings.lowercase)
    if settings.against and not results["comparison"]:
        raise InputError(
            "The two arms have no score in common. Give both predictions and labels, or both "
            "explanations and references."
        )
    results["oracle"] = any(any_is_oracle(one.summary.schema, _SHOWN_IF_MADE) for one in outputs)
    if ratings := inputs.file("ratings"):
        results |= _rated(ratings, inputs.data)
    outcome = Outcome(results=json.loads(json.dumps(results)))
    if folder:
        folder.claim()
        outcome.files = [
            StoredFile.write(folder.address, name, content)
            for name, content in _files(settings, inputs.data, results)
        ]
        if settings.rating_sheet:
            # Not in the manifest: a sheet that people have filled in is not a damaged file.
            sheet = rating_sheet(inputs.data.sample(settings.rating_sheet, settings.seed))
            (folder.address / "ratings.csv").write_once(sheet)
    return outcome


def _require_same_rows(outputs: list[Questions], tallies: list[Tally]) -> None:
    first: dict[str, tuple[str, int]] = {}
    for output, tally in zip(outputs, tallies, strict=True):
        for part, found in tally.hashes.items():
            name, expected = first.setdefault(part, (output.name, found))
            if found != expected:
                raise InputError(
                    f"{output.name} and {name} differ in their {part}, so their rows cannot be "
                    "paired. Give outputs that were made from the same questions."
                )


def _tally(settings: Evaluate, data: Questions, answers: Address | None, title: str) -> Tally:
    tables = iter([with_submission(data.table(), answers)]) if answers else data.tables()
    needed = (
        table.select([name for name in COLUMNS if name in table.column_names]) for table in tables
    )
    blocks = regroup(needed, _ROWS_FOR_EACH_TASK)
    count = partial(_count, settings.lowercase, settings.controls)
    if data.summary.rows < _ROWS_WORTH_RAY:
        return reduce(operator.iadd, map(count, blocks))
    from cage_ray.runtime.aggregate import sum_over

    bar = ProgressBar(title, data.summary.rows, "rows")
    return sum_over(blocks, count, bar, settings.capacity_seconds, settings.stall_seconds)


def _count(lowercase: bool, controls: bool, table: pa.Table) -> Tally:
    return Tally.of(table.to_pylist(), lowercase, controls)


def _rated(sheet: Address, data: Questions) -> dict[str, Any]:
    rows = (row for table in data.tables() for row in rows_of(table, ["explanation"]))
    ratings = read_ratings(sheet, rows)
    return {
        "rating": fmean(ratings),
        "rating_rows": len(ratings),
        "rating_interval": mean_interval(ratings),
    }


def _files(settings: Evaluate, data: Questions, results: dict) -> Iterator[tuple[str, bytes]]:
    yield RESULTS, json.dumps(results, indent=2).encode()
    shown = _SHOWN if settings.submission else _SHOWN + _SHOWN_IF_MADE
    examples = [
        {name: row[name] for name in shown if name in row}
        for row in sorted(data.sample(_EXAMPLE_COUNT, settings.seed), key=lambda row: row["row"])
    ]
    yield EXAMPLES, json.dumps(examples, indent=2, default=str).encode()
    if subtask := settings.write_submission:
        yield f"subtask{subtask}_answers.csv", submission_file(data.table(), subtask)
