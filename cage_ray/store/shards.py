"""Parquet shards: fixed ranges of rows, under fixed names."""

import math
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from cage_ray.store.address import Address
from cage_ray.store.manifest import StoredFile


def default_shard_rows(rows: int) -> int:
    """Enough shards to share among workers, each large enough to fill batches."""
    target = min(max(rows // 64, 256), 8192)
    return math.ceil(rows / math.ceil(rows / target))


def cut_into_shards(tables: Iterable[pa.Table], shard_rows: int) -> Iterator[tuple[str, pa.Table]]:
    for number, shard in enumerate(regroup(tables, shard_rows)):
        yield f"part-{number:06d}.parquet", shard


def regroup(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    held: pa.Table = None
    for table in tables:
        held = pa.concat_tables([held, table]) if held else table
        while len(held) >= rows:
            yield held.slice(0, rows)
            held = held.slice(rows)
    if held:
        yield held


def write_shard(folder: Address, name: str, table: pa.Table) -> StoredFile:
    sink = pa.BufferOutputStream()
    pq.write_table(table.combine_chunks(), sink, compression="zstd")
    return StoredFile.write(folder, name, sink.getvalue().to_pybytes(), rows=len(table))


def read_shard(folder: Address, file: StoredFile) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file.read(folder))).read()
