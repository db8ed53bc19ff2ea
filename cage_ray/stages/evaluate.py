"""evaluate: accuracy, BLEU and perplexity, summed over shards."""

import json

import pyarrow as pa

from cage_ray.data.submissions import with_submission
from cage_ray.metrics.tally import COLUMNS, Tally
from cage_ray.stages.inputs import Inputs, Outline, require_type
from cage_ray.stages.settings import Evaluate
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome, StoredFile
from cage_ray.store.shards import regroup
from cage_ray.terminal import ProgressBar

_ROWS_FOR_EACH_TASK = 4096


def check(settings: Evaluate, outline: Outline) -> Outline:
    if not settings.submission:
        require_type(outline.data, "explanation", "text")
        for column in ("prediction", "reference_logprob", "reference_tokens"):
            require_type(outline.data, column, "numbers")
    return outline


def run(settings: Evaluate, inputs: Inputs, folder: StageFolder | None, title: str) -> Outcome:
    from cage_ray.runtime.aggregate import sum_over

    tables = inputs.data.tables()
    if inputs.submission:
        tables = iter([with_submission(inputs.data.table(), inputs.submission)])
    needed = (_needed_columns(table) for table in tables)
    blocks = regroup(needed, _ROWS_FOR_EACH_TASK)
    lowercase = settings.lowercase
    bar = ProgressBar(title, inputs.data.summary.rows, "rows")
    deadlines = settings.capacity_seconds, settings.stall_seconds
    tally = sum_over(blocks, lambda table: Tally.of(table.to_pylist(), lowercase), bar, *deadlines)
    outcome = Outcome(results=tally.results(lowercase))
    if folder:
        folder.claim()
        content = json.dumps(outcome.results, indent=2).encode()
        outcome.files.append(StoredFile.write(folder.address, "results.json", content))
    return outcome


def _needed_columns(table: pa.Table) -> pa.Table:
    return table.select([name for name in COLUMNS if name in table.column_names])
