"""The cluster's nodes: which there are, whether more may come, and waiting for them."""

import os
import time
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cage_ray.errors import InfrastructureError, InputError
from cage_ray.runtime.cluster import connect
from cage_ray.terminal import say

_SECONDS_BEFORE_SAYING_SO = 10


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    resources: dict[str, float]

    def __getitem__(self, resource: str) -> float:
        return self.resources.get(resource, 0)

    def run(self, function: Any, *arguments: Any, **options: Any) -> Any:
        """Starts a task that fails if this node is lost, where a label would make it wait."""
        here = NodeAffinitySchedulingStrategy(self.id, soft=False)
        task = ray.remote(num_cpus=0, scheduling_strategy=here, **options)(function)
        return task.remote(*arguments)


def nodes_with(resource: str, lost_too: bool = False) -> list[Node]:
    connect()
    return [
        Node(node["NodeID"], node["NodeManagerAddress"], node["Resources"])
        for node in ray.nodes()
        if (node["Alive"] or lost_too) and node["Resources"].get(resource)
    ]


def total(nodes: list[Node], resource: str) -> int:
    return int(sum(node[resource] for node in nodes))


def can_grow() -> bool:
    """Ray's launcher and KubeRay both give their nodes this variable."""
    return "RAY_CLOUD_INSTANCE_ID" in os.environ


def is_one_machine() -> bool:
    workers = [node.id for node in nodes_with("CPU")]
    return workers == [ray.get_runtime_context().get_node_id()] and not can_grow()


def wants_gpus(device: str) -> bool:
    return device == "gpu" or (device == "auto" and bool(nodes_with("GPU", lost_too=True)))


def require_placeable(workers: int | None, device: str) -> None:
    """CPU workers can share a core, so only GPUs can be too few. A lost node may come back."""
    if not wants_gpus(device) or can_grow() or not nodes_with("CPU", lost_too=True):
        return
    if not (gpus := total(nodes_with("GPU", lost_too=True), "GPU")):
        raise InputError("Ray has no GPU to run on. Add a node, or change --device.")
    if workers and workers > gpus:
        raise InputError(
            f"{workers} workers need as many GPUs, and Ray has {gpus}. Lower --workers."
        )


def wait_for(count: int, resource: str, seconds: float) -> None:
    """Until that many are free. The waiting request is what makes an autoscaler add nodes."""
    connect()
    if is_one_machine() and ray.available_resources().get(resource, 0) >= count:
        return
    request, deadline = ray.util.placement_group([{resource: 1}] * count), time.time() + seconds
    try:
        if request.wait(min(seconds, _SECONDS_BEFORE_SAYING_SO)):
            return
        say(f"Waiting up to {seconds:.0f} s for {count} free {resource}")
        if not request.wait(max(0.1, deadline - time.time())):
            raise InfrastructureError(
                f"Ray had no {count} free {resource} within {seconds:.0f} s. "
                "Check the autoscaler and your quota, or raise --capacity-seconds."
            )
    finally:
        ray.util.remove_placement_group(request)
