"""Parquet shards: fixed ranges of rows, under fixed names.

A shard lands whole, is written once, and holds its own checksums and counts. So a resume needs no
other record of which shards are done.
"""

import json
import math
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from cage_ray.store.address import Address
from cage_ray.store.manifest import StoredFile

_COUNTS = "cage_ray.counts"

Counts = dict[str, int]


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


def write_shard(folder: Address, name: str, table: pa.Table, **counts: int) -> StoredFile:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd", write_page_checksum=True) as file:
        file.write_table(table.combine_chunks())
        file.add_key_value_metadata({_COUNTS: json.dumps(counts)})
    return StoredFile.write(folder, name, sink.getvalue().to_pybytes(), rows=len(table))


def read_shard(folder: Address, file: StoredFile) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file.read(folder))).read()


def whole_shard(folder: Address, name: str, source: pa.Table) -> tuple[StoredFile, Counts] | None:
    """The shard that was made from these rows, if there is one. A damaged one is removed."""
    try:
        content = (folder / name).read()
    except FileNotFoundError:
        return None
    try:
        shard = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        if shard.read()["id"].equals(source["id"]):
            counts = json.loads(shard.metadata.metadata[_COUNTS.encode()])
            return StoredFile.of(name, content, len(source)), counts
    except pa.ArrowException, OSError, KeyError, ValueError:
        pass
    (folder / name).remove()
    return None
