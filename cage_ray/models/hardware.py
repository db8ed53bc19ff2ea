"""The device and precision that a model runs with."""

import platform
from dataclasses import dataclass

import torch

_GPU_PASS_TOKENS = 16384


@dataclass(frozen=True)
class Compute:
    device: str = "cpu"
    precision: str = "fp32"
    batch_tokens: int | None = None
    """The most tokens held at once. None leaves it to each use."""
    shrink: int = 1
    """Divides every budget of tokens, after memory has run out."""

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def pass_tokens(self, on_cpu: int) -> int:
        """Tokens for one forward pass. A CPU is fastest while they stay in its cache."""
        best = _GPU_PASS_TOKENS if self.on_gpu else on_cpu
        return max(1, min(best, self.batch_tokens or best) // self.shrink)


def describe(gpu: bool) -> tuple[str, bool]:
    """This machine's processor, and whether it does bf16 natively. Emulation is slow."""
    if gpu:
        return torch.cuda.get_device_name(), torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = torch.cpu.get_capabilities()
    native = any(abilities.get(name) for name in ("amx_bf16", "avx512_bf16"))
    return str(abilities.get("cpu_name", platform.machine())), native
