"""Nodes share no disk: can they write the output, and can they get the model?"""

import uuid

import ray

from cage_ray.errors import InfrastructureError, InputError, as_failure
from cage_ray.runtime.capacity import is_one_machine, nodes_with
from cage_ray.store.address import Address
from cage_ray.store.folder import StageFolder
from cage_ray.store.model_source import ModelSource

_PROBE_SECONDS = 600  # A wrong address or a refusal fails at once. This outlasts a busy store.


def require_writable_by_workers(folder: Address) -> None:
    if is_one_machine():
        return
    # Each node must find the driver's file, and add one beside it.
    mark = folder / f".probe-{uuid.uuid4().hex}"
    mark.write(b"probe")
    try:
        for node, probe in [(node, node.run(_probe, mark)) for node in nodes_with("CPU")]:
            try:
                problem = ray.get(probe, timeout=_PROBE_SECONDS)
            except ray.exceptions.GetTimeoutError:
                problem = InfrastructureError(f"It did not answer in {_PROBE_SECONDS} s.")
            except ray.exceptions.RayError:
                continue  # The node is lost, and will get no work.
            if problem:
                raise type(problem)(f"The node {node.address} cannot write to {folder}. {problem}")
    finally:
        mark.remove()


def _probe(mark: Address) -> Exception | None:
    try:
        if not mark.is_file():
            return InputError(
                "It does not see what the driver wrote there, as when --out is on one machine's "
                "disk. Give an s3:// address, or a folder that every node mounts."
            )
        own = Address(f"{mark}-{uuid.uuid4().hex}")
        own.write(b"probe")
        own.remove()
    except Exception as error:
        return as_failure(error)
    return None


def within_reach(models: list[ModelSource], folder: StageFolder) -> list[ModelSource]:
    """A model on the driver's disk goes to other nodes through the store."""
    return [
        model.copied_to(folder.scratch / f"model-{place}")
        if model.folder and model.folder.is_local and not is_one_machine()
        else model
        for place, model in enumerate(models)
    ]
