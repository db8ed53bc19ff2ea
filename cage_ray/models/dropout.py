"""Dropout for CPUs, where PyTorch's own spends a seventh of a training step drawing numbers."""

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16


def dropout(inputs: Tensor, rate: float) -> Tensor:
    """Takes 16 random bits for each value. The draw follows from `torch.manual_seed`."""
    if not inputs.is_cpu or not 0 < rate < 1:
        return torch.nn.functional.dropout(inputs, rate)
    count, dropped = inputs.numel(), round(rate * _LEVELS)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-count // 4))
    kept = torch.from_numpy(bits.view(np.uint16)[:count] >= dropped).view(inputs.shape)
    # In fp32, as bf16 would round the scale the same way every time.
    scale = kept.view(torch.uint8).float().mul_(_LEVELS / (_LEVELS - dropped))
    return (inputs * scale).to(inputs.dtype)


class Dropout(torch.nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        return dropout(inputs, self.p) if self.training else inputs
