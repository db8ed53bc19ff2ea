"""Sequences laid end to end, so that only attention ever sees padding.

The models are transformers' own. Their attention is handed to the `plan` given with each call.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from cage_ray.models.dropout import dropout

ATTENTION = "cage_ray_packed"

Tree = Sequence[Sequence[int]]
"""A trunk of tokens, then any number of branches. Each branch continues the trunk by itself."""


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    plan: Packed,
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    # Rotary positions leave queries and keys in fp32, whatever the precision.
    query, key, value = (
        part.squeeze(0).transpose(0, 1).to(value.dtype) for part in (query, key, value)
    )
    return plan.attend(module, query, key, value, scaling, dropout)[None], None


AttentionInterface.register(ATTENTION, _attend)
# cuDNN's attention builds a kernel for each new shape, and our shapes change with every batch.
torch.backends.cuda.enable_cudnn_sdp(False)


class Packed:
    """Trees in one row of tokens. A token attends to the trunk and to its own branch.

    Where attention is not causal, the trunk also attends to every branch.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        device: str,
        causal: bool,
        first_positions: int | Sequence[int] = 0,
    ) -> None:
        self.device = device
        part_lengths = np.array([len(part) for tree in trees for part in tree])
        lengths = np.array([sum(map(len, tree)) for tree in trees])
        part_starts = np.cumsum(part_lengths) - part_lengths
        self.spans = list(map(range, part_starts, part_starts + part_lengths, strict=True))
        """The places of each trunk and branch in the row of tokens."""

        starts = np.broadcast_to(first_positions, len(trees))
        part_positions = [
            start + (len(tree[0]) if number else 0)
            for tree, start in zip(trees, starts, strict=True)
            for number in range(len(tree))
        ]
        places = np.arange(lengths.sum())
        positions = places + np.repeat(part_positions - part_starts, part_lengths)
        branch = np.repeat([number for tree in trees for number in range(len(tree))], part_lengths)
        self.input_ids = self._tensor(list(chain.from_iterable(chain.from_iterable(trees))))[None]
        self.position_ids = self._tensor(positions)[None]
        self.branch = self._tensor(branch)
        """For each token: 0 in a trunk, and from 1 in a branch."""

        real = np.arange(lengths.max()) < lengths[:, None]
        sources = np.zeros(real.shape, dtype=np.int64)
        sources[real] = places
        self._sources = self._tensor(sources)
        self._real_slots = self._tensor(np.flatnonzero(real))
        padded_branch = self._tensor(np.where(real, branch[sources], -1))
        self.mask = _mask(padded_branch, causal, branched=len(part_lengths) > len(trees))

    def inputs(self) -> dict[str, Any]:
        return {"input_ids": self.input_ids, "position_ids": self.position_ids, "plan": self}

    def pad(self, tokens: Tensor) -> Tensor:
        """From [token, head, width] to [tree, head, place, width]."""
        padded = tokens.index_select(0, self._sources.flatten())
        return padded.unflatten(0, self._sources.shape).transpose(1, 2)

    def keys_and_values(self, module: Any, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        return self.pad(key), self.pad(value)

    def attend(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        keys, values = self.keys_and_values(module, key, value)
        queries, grouped = self.pad(query), query.size(1) != key.size(1)
        learns_in_bf16 = query.requires_grad and query.dtype == torch.bfloat16
        if (rate or learns_in_bf16) and query.is_cpu and not grouped:
            # A CPU's fused attention has no dropout, and takes twice as long as bf16 products.
            scores = (queries * scale) @ keys.mT
            mixed = dropout(scores.add_(self._bias).softmax(-1), rate) @ values
        else:
            if query.is_cpu:  # Its fused attention is twice as slow in bf16.
                queries, keys, values = queries.float(), keys.float(), values.float()
            with torch.autocast("cpu", enabled=False):  # It would go back to bf16.
                mixed = scaled_dot_product_attention(
                    queries,
                    keys,
                    values,
                    attn_mask=self.mask,
                    dropout_p=rate,
                    is_causal=self.mask is None,
                    scale=scale,
                    enable_gqa=grouped,
                )
        return mixed.to(value.dtype).transpose(1, 2).flatten(0, 1).index_select(0, self._real_slots)

    @cached_property
    def _bias(self) -> Tensor:
        places = torch.arange(self._sources.size(1), device=self.device)
        visible = places <= places[:, None] if self.mask is None else self.mask
        return torch.where(visible, 0.0, -torch.inf)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=self.device)


def _mask(branch: Tensor, causal: bool, branched: bool) -> Tensor | None:
    """Which keys each query sees. Padding is branch -1. None means plainly causal."""
    of_query, of_key = branch[:, None, :, None], branch[:, None, None, :]
    if not branched:
        return None if causal else of_key == 0
    visible = (of_key == 0) | (of_key == of_query)
    return visible.tril() if causal else visible | ((of_query == 0) & (of_key > 0))
