"""Sums a function over tables of questions with Ray Data."""

import operator
import pickle
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeVar

import pyarrow as pa
import ray.data

from cage_ray.runtime.cluster import connect

Total = TypeVar("Total")


def sum_over(tables: Iterable[pa.Table], count: Callable[[pa.Table], Total]) -> Total:
    """Tables go through Ray's object store, as workers may not see the driver's files."""
    connect()

    def count_block(table: pa.Table) -> dict[str, Any]:
        return {"total": [pickle.dumps(count(table))]}

    blocks = ray.data.from_arrow_refs([ray.put(table) for table in tables])
    totals = blocks.map_batches(count_block, batch_size=None, batch_format="pyarrow")
    return reduce(operator.add, (pickle.loads(item["total"]) for item in totals.iter_rows()))
