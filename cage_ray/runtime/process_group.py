"""Joins training workers together on their node's Ray address.

PyTorch's own meeting point listens on every interface, even where Ray keeps to 127.0.0.1.
"""

import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
from ray.train.torch.config import TorchConfig, _set_torch_distributed_env_vars, _TorchBackend
from torch import distributed

_stores: list[distributed.Store] = []


def _open_meeting_point() -> tuple[str, int]:
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family)
    port = listener.getsockname()[1]
    # Kept for the life of the worker, as the server ends with its object.
    _stores.append(
        distributed.TCPStore(
            host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
    )
    return host, port


def _join(host: str, port: int, backend: str, timeout: timedelta) -> None:
    context = ray.train.get_context()
    _set_torch_distributed_env_vars()
    distributed.init_process_group(
        backend,
        store=distributed.TCPStore(host, port, timeout=timeout),
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timeout,
    )


class _OwnAddressBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        host, port = worker_group.execute_single(0, _open_meeting_point)
        timeout = timedelta(seconds=backend_config.timeout_s)
        worker_group.execute(_join, host, port, backend_config.backend, timeout)


@dataclass
class OwnAddressConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _OwnAddressBackend
