"""The store, as Ray's own readers and writers take it."""

import ray.data
from pyarrow.fs import FSSpecHandler, PyFileSystem

from cage_ray.data.questions import StoredQuestions
from cage_ray.runtime.cluster import connect
from cage_ray.store.address import Address


def arrow_filesystem(folder: Address) -> PyFileSystem | None:
    """Given a bare s3:// path, Ray would use Arrow's client in place of s3fs."""
    return None if folder.is_local else PyFileSystem(FSSpecHandler(folder.filesystem))


def open_dataset(questions: StoredQuestions) -> ray.data.Dataset:
    connect()
    paths = [(questions.folder / shard.name).path for shard in questions.shards]
    filesystem = arrow_filesystem(questions.folder)
    # Partitioning would make a column of a folder such as seed=1 in the path.
    return ray.data.read_parquet(paths, filesystem=filesystem, partitioning=None)
