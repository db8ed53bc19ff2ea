"""Sums a function over tables of questions with Ray Data."""

import operator
import pickle
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import reduce
from typing import Any, TypeVar

import pyarrow as pa
import ray.data

from cage_ray.runtime.cluster import connect
from cage_ray.terminal import ProgressBar

Total = TypeVar("Total")


def sum_over(
    tables: Iterable[pa.Table], count: Callable[[pa.Table], Total], bar: ProgressBar
) -> Total:
    """Tables go through Ray's object store, as workers may not see the driver's files."""
    bar.update(None)
    connect()

    def count_block(table: pa.Table) -> dict[str, Any]:
        return {"rows": [len(table)], "total": [pickle.dumps(count(table))]}

    blocks = ray.data.from_arrow_refs([ray.put(table) for table in tables])
    counted = blocks.map_batches(count_block, batch_size=None, batch_format="pyarrow")
    totals, done = [], 0
    with closing(bar):
        bar.update(done)
        for item in counted.iter_rows():
            totals.append(pickle.loads(item["total"]))
            done += item["rows"]
            bar.update(done)
    return reduce(operator.add, totals)
