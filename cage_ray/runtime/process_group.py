"""A Ray Train backend that joins the workers into a PyTorch process group.

Ray's own differs in two ways. Its meeting point listens on every interface, even where Ray keeps
to 127.0.0.1. And it makes the driver and the controller import PyTorch, which takes seconds.
"""

import os
import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig

_TIMEOUT = timedelta(minutes=30)

# A meeting point ends with its object, so the first worker holds it here.
_meeting_points: list[Any] = []


def _open_meeting_point() -> tuple[str, int]:
    from torch.distributed import TCPStore

    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family)
    port = listener.getsockname()[1]
    _meeting_points.append(
        TCPStore(
            host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
    )
    return host, port


def _join(host: str, port: int, gpu: bool) -> None:
    from torch import distributed

    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    # DeepSpeed reads these. Ray orders a node's workers as it orders their GPUs.
    os.environ.update(
        RANK=str(rank), WORLD_SIZE=str(workers), LOCAL_RANK=str(context.get_local_rank())
    )
    distributed.init_process_group(
        "nccl" if gpu else "gloo",
        store=distributed.TCPStore(host, port, timeout=_TIMEOUT),
        rank=rank,
        world_size=workers,
        timeout=_TIMEOUT,
    )


class _ProcessGroup(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see the other GPUs of its node.

    def on_start(self, worker_group: Any, backend_config: ProcessGroupConfig) -> None:
        host, port = worker_group.execute_single(0, _open_meeting_point)
        worker_group.execute(_join, host, port, backend_config.gpu)


@dataclass
class ProcessGroupConfig(BackendConfig):
    gpu: bool

    @property
    def backend_cls(self) -> type:
        return _ProcessGroup
