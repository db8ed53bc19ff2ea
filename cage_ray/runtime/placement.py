"""How many workers a stage gets, on what, and in which precision."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from cage_ray.errors import InfrastructureError
from cage_ray.runtime.capacity import (
    Node,
    can_grow,
    is_one_machine,
    nodes_with,
    require_placeable,
    total,
    wait_for,
    wants_gpus,
)
from cage_ray.runtime.jobs import Job

# What an inference worker takes beside its weights: PyTorch, the cache and activations.
_WORKER_OVERHEAD_BYTES = 2 * 2**30
_ROWS_WORTH_A_NEW_GPU = 100_000  # A node takes minutes to start.
_DESCRIBE_SECONDS = 120

MEMORY_TUNING = {
    # By default each large tensor is mapped afresh, and faults in page by page.
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{setting}"
        for setting in ("mmap_max=0", f"trim_threshold={2**32}", "arena_max=1", "hugetlb=1")
    ),
    # oneDNN and PyTorch each keep a kernel for 1,024 shapes, and packed shapes rarely come back.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: float
    """For each worker."""
    gpu: bool
    processors: list[str]
    native_bf16: bool

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def environment(self) -> dict[str, dict[str, str]]:
        """A worker's runtime environment: these are read once, when its process starts."""
        return {
            "env_vars": {
                "OMP_NUM_THREADS": str(self.threads),
                "RAYON_NUM_THREADS": str(self.threads),
                **MEMORY_TUNING,
                # DeepSpeed would otherwise take any GPU that it sees.
                "DS_ACCELERATOR": "cuda" if self.gpu else "cpu",
            }
        }

    def precision(self, requested: str) -> str:
        if requested != "auto":
            return requested
        return "bf16" if self.native_bf16 else "fp32"

    def record(self) -> dict[str, Any]:
        return {
            "workers": self.workers,
            "threads": self.threads,
            "device": "gpu" if self.gpu else "cpu",
            "processors": self.processors,
        }


def place_training(job: Job) -> Placement:
    """By default a worker for each GPU, or one for each CPU node: it uses all the cores."""

    def choose(nodes: list[Node], gpu: bool) -> int:
        return job.workers or (total(nodes, "GPU") if gpu else len(nodes))

    return _place(job, job.workers or 1, choose)


def place_inference(job: Job, rows: int, shards: int) -> Placement:
    """By default a worker for each GPU, or for each core as far as memory allows.

    Work starts with the first worker. Those that have no node yet ask an autoscaler for one.
    """
    worker_bytes = 4 * sum(model.weight_bytes for model in job.models) + _WORKER_OVERHEAD_BYTES

    def choose(nodes: list[Node], gpu: bool) -> int:
        if gpu:
            usual = max(total(nodes, "GPU"), rows // _ROWS_WORTH_A_NEW_GPU if can_grow() else 1)
        else:
            usual = sum(max(1, int(min(n["CPU"], n["memory"] // worker_bytes))) for n in nodes)
        return min(job.workers or usual, shards)

    return _place(job, 1, choose)


def _place(job: Job, needed: int, choose: Callable[[list[Node], bool], int]) -> Placement:
    require_placeable(job.workers, job.device)
    deadline = time.monotonic() + job.capacity_seconds
    if job.device == "auto" and not nodes_with("CPU"):
        wait_for(1, "CPU", job.capacity_seconds)  # The first node shows whether there are GPUs.
    gpu = wants_gpus(job.device)
    resource = "GPU" if gpu else "CPU"
    while True:
        wait_for(needed if gpu else 1, resource, max(1, deadline - time.monotonic()))
        if described := _describe_each(nodes_with(resource), gpu):
            break
        if time.monotonic() > deadline:
            raise InfrastructureError(f"No node with a {resource} answers. Check the cluster.")
    nodes = [node for node, _, _ in described]
    workers = choose(nodes, gpu)
    cpus = min(node["CPU"] // node["GPU"] for node in nodes) if gpu else _share(nodes, workers)
    names = sorted({name for _, name, _ in described})
    return Placement(workers, cpus, gpu, names, all(native for _, _, native in described))


def _share(nodes: list[Node], workers: int) -> float:
    """The largest share of cores with which every worker fits. Workers may share a core."""
    shares = [*range(total(nodes, "CPU"), 0, -1), *(1 / n for n in range(2, workers + 1))]
    return next(
        math.floor(share * 1000) / 1000
        for share in shares
        if sum(int(node["CPU"] / share + 1e-9) for node in nodes) >= workers
    )


def _describe_each(nodes: list[Node], gpu: bool) -> list[tuple[Node, str, bool]]:
    """Leaves out a node that is lost, which Ray lists for a while, or whose GPUs stay taken."""
    if not gpu and is_one_machine():
        return [(nodes[0], *_describe(gpu))]
    described = []
    for node, task in [(node, node.run(_describe, gpu, num_gpus=0.01 * gpu)) for node in nodes]:
        try:
            name, native_bf16 = ray.get(task, timeout=_DESCRIBE_SECONDS)
            described.append((node, name, native_bf16))
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError:
            ray.cancel(task)
    return described


def _describe(gpu: bool) -> tuple[str, bool]:
    from cage_ray.models.hardware import describe

    return describe(gpu)
