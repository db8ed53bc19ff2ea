"""How many workers a stage gets, on what, and in which precision."""

import math
from dataclasses import dataclass
from typing import Any

import ray

from cage_ray.errors import InputError
from cage_ray.runtime.cluster import connect
from cage_ray.store.address import Address
from cage_ray.store.manifest import CLAIM

# What an inference worker takes beside its weights: PyTorch, the cache and activations.
_WORKER_OVERHEAD_BYTES = 2 * 2**30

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


def place_training(workers: int | None, device: str) -> Placement:
    """By default a worker for each GPU, or one for each CPU node: it uses all the cores."""
    nodes, gpu = _usable_nodes(device)
    return _place(nodes, gpu, workers or (_total(nodes, "GPU") if gpu else len(nodes)))


def place_inference(workers: int | None, device: str, shards: int, weight_bytes: int) -> Placement:
    """By default a worker for each GPU, or for each core as far as memory allows."""
    nodes, gpu = _usable_nodes(device)
    worker_bytes = 4 * weight_bytes + _WORKER_OVERHEAD_BYTES
    fitting = sum(max(1, int(min(node["CPU"], node["memory"] // worker_bytes))) for node in nodes)
    wanted = workers or (_total(nodes, "GPU") if gpu else fitting)
    return _place(nodes, gpu, min(wanted, shards))


def require_shared(folder: Address) -> None:
    """A folder on one node's disk would scatter the output over the cluster."""
    nodes = _nodes_with("CPU")
    if not folder.is_local or (len(nodes) == 1 and _is_this_node(nodes[0])):
        return
    sees = ray.remote(num_cpus=0)(Address.is_file)
    if not all(ray.get([_on(node, sees).remote(folder / CLAIM) for node in nodes])):
        raise InputError(
            f"--out {folder} is on one machine's disk, which other nodes cannot see. "
            "Give an s3:// address, or a folder that every node mounts."
        )


def _nodes_with(resource: str) -> list[dict[str, Any]]:
    return [
        {"CPU": 0, "id": node["NodeID"], **node["Resources"]}
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get(resource)
    ]


def _usable_nodes(device: str) -> tuple[list[dict[str, Any]], bool]:
    connect()
    gpu = device == "gpu" or (device == "auto" and bool(_nodes_with("GPU")))
    resource = "GPU" if gpu else "CPU"
    if not (nodes := _nodes_with(resource)):
        raise InputError(f"Ray has no {resource} to run on. Add a node, or change --device.")
    return nodes, gpu


def _total(nodes: list[dict[str, Any]], resource: str) -> int:
    return int(sum(node[resource] for node in nodes))


def _place(nodes: list[dict[str, Any]], gpu: bool, workers: int) -> Placement:
    if gpu and workers > _total(nodes, "GPU"):
        raise InputError(
            f"{workers} workers need as many GPUs, and Ray has {_total(nodes, 'GPU')}. "
            "Lower --workers."
        )
    if gpu:
        cpus = min(node["CPU"] // node["GPU"] for node in nodes)
    else:
        # The largest share of cores with which every worker fits. Workers may share a core.
        shares = [*range(_total(nodes, "CPU"), 0, -1), *(1 / n for n in range(2, workers + 1))]
        cpus = next(
            math.floor(share * 1000) / 1000
            for share in shares
            if sum(int(node["CPU"] / share + 1e-9) for node in nodes) >= workers
        )
    if not gpu and len(nodes) == 1 and _is_this_node(nodes[0]):
        described = [_describe(gpu)]
    else:
        describe = ray.remote(num_cpus=0, num_gpus=0.01 if gpu else 0)(_describe)
        described = ray.get([_on(node, describe).remote(gpu) for node in nodes])
    names, native_bf16 = zip(*described, strict=True)
    return Placement(workers, cpus, gpu, sorted(set(names)), all(native_bf16))


def _describe(gpu: bool) -> tuple[str, bool]:
    from cage_ray.models.hardware import describe

    return describe(gpu)


def _is_this_node(node: dict[str, Any]) -> bool:
    return node["id"] == ray.get_runtime_context().get_node_id()


def _on(node: dict[str, Any], task: Any) -> Any:
    return task.options(label_selector={"ray.io/node-id": node["id"]})
