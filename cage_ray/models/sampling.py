"""Drawing tokens with each row's own random numbers, so that its batch cannot change its text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

_BLOCK = 256


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float = 1

    def draw(self, logits: Tensor, generators: Sequence[np.random.Generator]) -> Tensor:
        """The best logit after Gumbel noise, which rounding can sway only in a near tie.

        A block is drawn first and then a token in it, which takes far fewer random numbers.
        """
        logits = logits.float()
        logits = (logits - logits.amax(1, keepdim=True)) / max(self.temperature, 1e-6)
        if self.top_p < 1:
            logits = logits.masked_fill(logits < self._lowest_kept(logits), -torch.inf)
        blocks = pad(logits, (0, -logits.size(1) % _BLOCK), value=-torch.inf)
        blocks = blocks.unflatten(1, (-1, _BLOCK))
        drawn = np.stack([row.gumbel(size=_BLOCK + blocks.size(1)) for row in generators])
        noise = torch.from_numpy(drawn).to(logits)
        block = (blocks.logsumexp(2) + noise[:, _BLOCK:]).argmax(1)
        inside = blocks[torch.arange(len(block), device=block.device), block]
        return block * _BLOCK + (inside + noise[:, :_BLOCK]).argmax(1)

    def _lowest_kept(self, logits: Tensor, count: int = 64) -> Tensor:
        """Sorting a whole vocabulary is slow, and few rows need much of it."""
        best = logits.topk(min(count, logits.size(1))).values
        short = (best - logits.logsumexp(1, keepdim=True)).exp().cumsum(1) < self.top_p
        lowest = best.gather(1, short.sum(1, keepdim=True).clamp(max=best.size(1) - 1))
        if count < logits.size(1) and short[:, -1].any():
            lowest[short[:, -1]] = self._lowest_kept(logits[short[:, -1]], 16 * count)
        return lowest
