"""Attention from one new token in each slot of the cache to the tokens before it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention


class Slots(NamedTuple):
    """Each is [layer, slot, head, place, width]."""

    keys: Tensor
    values: Tensor


class FusedStep:
    def __init__(self, slots: Slots, positions: Tensor, longest: int) -> None:
        self._slots, self._positions, self._longest = slots, positions, longest
        self._rows = torch.arange(len(positions), device=positions.device)
        places = torch.arange(longest, device=positions.device)
        self._visible = (places <= positions[:, None])[:, None, None]

    def attend(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        keys, values = (part[module.layer_idx] for part in self._slots)
        keys[self._rows, :, self._positions] = key.to(keys.dtype)
        values[self._rows, :, self._positions] = value
        # Query heads that share a key head stand as its queries, so the cache is read once.
        grouped = query.unflatten(1, (key.size(1), -1))
        return self._mix(grouped, keys, values, scale).flatten(1, 2)

    def _mix(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        keys, values = keys[:, :, : self._longest], values[:, :, : self._longest]
        return scaled_dot_product_attention(queries, keys, values, self._visible, scale=scale)


class SummedStep(FusedStep):
    """For a CPU, whose fused attention calls a matrix library for each head of each row.

    Both products are weighted sums of rows, which `embedding_bag` does as fast as memory allows.
    """

    _indices: tuple[Tensor, Tensor] | None = None

    def _mix(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        rows, heads, group, width = queries.shape
        length = keys.size(2)
        if self._indices is None:
            owner = torch.arange(rows * heads).repeat_interleave(group)[:, None]
            self._indices = (
                (owner * width + torch.arange(width)).int(),
                (owner * length + torch.arange(self._longest)).int(),
            )
        of_keys, of_values = self._indices
        scores = _weighted_sums(keys.mT.view(-1, length), of_keys, queries.float() * scale)
        scores = scores.view(rows, heads, group, length)[..., : self._longest]
        shares = torch.where(self._visible, scores, -torch.inf).softmax(3).to(values.dtype)
        return _weighted_sums(values.view(-1, width), of_values, shares).view(queries.shape)


def _weighted_sums(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(rows, table, mode="sum", per_sample_weights=weights.reshape(rows.shape))
