"""Sums a function over tables of questions with Ray Data."""

import operator
import pickle
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import reduce
from itertools import islice
from typing import Any

import pyarrow as pa
import ray.data

from cage_ray.runtime.capacity import wait_for
from cage_ray.runtime.progress import Report, run_with_progress
from cage_ray.terminal import ProgressBar

_TABLES_AT_A_TIME = 32  # Bounds the driver's memory.


def sum_over[Total](
    tables: Iterator[pa.Table],
    count: Callable[[pa.Table], Total],
    bar: ProgressBar,
    capacity_seconds: float,
    stall_seconds: float,
) -> Total:
    """Tables go through Ray's object store, as workers may not see the driver's files."""

    def count_block(table: pa.Table) -> dict[str, Any]:
        return {"rows": [len(table)], "total": [pickle.dumps(count(table))]}

    def totals(report: Report) -> Iterator[Total]:
        done = 0
        while stored := [ray.put(table) for table in islice(tables, _TABLES_AT_A_TIME)]:
            blocks = ray.data.from_arrow_refs(stored)
            counted = blocks.map_batches(count_block, batch_size=None, batch_format="pyarrow")
            report("rows", done)
            for item in counted.iter_rows():
                done += item["rows"]
                report("rows", done)
                yield pickle.loads(item["total"])

    wait_for(1, "CPU", capacity_seconds)
    with closing(bar):
        return run_with_progress(
            lambda report: reduce(operator.iadd, totals(report)), bar, stall_seconds
        )
