"""prepare: table operations that need no model."""

import numpy as np
import pyarrow as pa

from cage_ray.data.schema import with_columns
from cage_ray.errors import InputError
from cage_ray.stages.inputs import Inputs, Outline, require_type
from cage_ray.stages.settings import Prepare
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome
from cage_ray.store.shards import cut_into_shards, default_shard_rows, write_shard


def check(settings: Prepare, outline: Outline) -> Outline:
    data = outline.data
    if settings.explanations == "references" and data.with_references < data.rows:
        raise InputError(
            f"{data.rows - data.with_references} rows of {data.name} have no reference to take "
            "as their explanation. Give data with references in every row."
        )
    if settings.explanations == "shuffled":
        if "explanation" not in data.schema.names or data.rows < 2:
            raise InputError(
                f"{data.name} has no explanations to shuffle. Run explain on two or more rows."
            )
        require_type(data, "explanation", "text")
    return outline.adding(["explanation"] if settings.explanations == "references" else [])


def run(settings: Prepare, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    folder.claim()
    tables, rows = inputs.data.tables(), inputs.data.summary.rows
    if settings.explanations == "references":
        tables = map(_take_references, tables)
    elif settings.explanations == "shuffled":
        tables = iter([_shuffle_explanations(inputs.data.table(), settings.seed)])
    shards = cut_into_shards(tables, default_shard_rows(rows))
    files = [write_shard(folder.address, name, shard) for name, shard in shards]
    return Outcome(files=files, results={"rows": rows})


def _take_references(table: pa.Table) -> pa.Table:
    firsts = [references[0] for references in table["references"].to_pylist()]
    return with_columns(table, {"explanation": firsts})


def _shuffle_explanations(table: pa.Table, seed: int) -> pa.Table:
    """Passes them along one random cycle, so that no row keeps its own."""
    cycle = np.random.default_rng(seed).permutation(len(table))
    donors = np.empty_like(cycle)
    donors[cycle] = np.roll(cycle, 1)
    return with_columns(table, {"explanation": table["explanation"].take(donors).to_pylist()})
