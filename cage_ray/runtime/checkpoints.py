"""A checkpoint is one safetensors file of whole tensors, which fits any workers and ZeRO stage."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import distributed

from cage_ray.runtime.engine import MOMENTS, adam_steps, set_moments, whole_state
from cage_ray.store.address import Address


def save_checkpoint(folder: Address, step: int, engine: Any, history: dict[str, Any]) -> None:
    """Every worker must call this. It replaces the checkpoints of earlier steps."""
    first = distributed.get_rank() == 0
    tensors = {name: tensor.cpu().contiguous() for name, tensor in whole_state(engine) if first}
    if not first:
        return
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "checkpoint"
        record = {"history": history, "adam_steps": adam_steps(engine)}
        save_file(tensors, path, {"record": json.dumps(record)})
        (folder / f"{step:09d}-{Address(str(path)).checksum()}.safetensors").upload(path)
    for name in _names(folder):
        if int(name.partition("-")[0]) < step:
            (folder / name).remove()


def _names(folder: Address) -> list[str]:
    return sorted((name for name in folder.entries() if name[0].isdigit()), reverse=True)


def _download_newest(folder: Address, target: Path) -> bool:
    for name in _names(folder):
        (folder / name).download(target)
        if Address(str(target)).checksum() in name:
            return True
        (folder / name).remove()
    return False


class Checkpoint:
    """The newest one. The first worker reads it, and passes each tensor to the others."""

    def __init__(self, folder: Address, scratch: Path, device: str) -> None:
        self._device, self._file = device, None
        found: list[Any] = [None, {}]
        if distributed.get_rank() == 0 and _download_newest(folder, scratch / "checkpoint"):
            self._file = file = safe_open(scratch / "checkpoint", "pt")
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
            found = [json.loads(file.metadata()["record"]), shapes]
        distributed.broadcast_object_list(found)
        self._record, self._shapes = found

    @property
    def history(self) -> dict[str, Any] | None:
        """None if there is no checkpoint."""
        return self._record and self._record["history"]

    @torch.no_grad()
    def load_weights(self, module: torch.nn.Module) -> None:
        """Before the engine starts, and shares them out."""
        for name, parameter in module.named_parameters():
            parameter.copy_(self._tensor(name))

    def load_optimizer(self, engine: Any) -> None:
        moments = (
            (parameter, moment, self._tensor(f"{name}/{moment}"))
            for name, parameter in engine.module.named_parameters()
            for moment in MOMENTS
            if f"{name}/{moment}" in self._shapes
        )
        set_moments(engine, moments, self._record["adam_steps"])

    def _tensor(self, name: str) -> torch.Tensor:
        tensor = self._file.get_tensor(name) if self._file else torch.empty(self._shapes[name])
        tensor = tensor.to(self._device)
        distributed.broadcast(tensor, 0)
        return tensor
