"""A preallocated key-value cache with one slot for each row, and the passes that use it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from cage_ray.models.hardware import Compute
from cage_ray.models.packing import Packed

_CPU_BYTES = 2**30
_MOST_GPU_TOKENS = 2**19
_CPU_ROWS_READ_TOGETHER = 16


class Cache:
    def __init__(self, model: Any, compute: Compute) -> None:
        config = model.config
        self._body, self._compute = model.base_model, compute
        self._layers = config.num_hidden_layers
        self._heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        self._width = getattr(config, "head_dim", None) or (
            config.hidden_size // config.num_attention_heads
        )
        self._token_size = self._layers * 2 * self._heads * self._width
        token_bytes = self._token_size * compute.dtype.itemsize
        if compute.on_gpu:
            fitting = min(_MOST_GPU_TOKENS, torch.cuda.mem_get_info()[0] // 3 // token_bytes)
        else:
            fitting = _CPU_BYTES // token_bytes
        self._budget = compute.batch_tokens or fitting
        self._storage = self._tensor = torch.empty(0)

    def arrange(self, rows: int, length: int) -> int:
        """Make slots of this length, for as many of the rows as fit. Returns how many."""
        slots = max(1, min(rows, self._budget // length))
        size = slots * length * self._token_size
        if len(self._storage) < size:
            # Never a little larger each time, which would leave holes of its size in the heap.
            whole = self._budget * self._token_size
            room = size if 4 * size < whole else max(size, whole)
            self._storage = self._tensor = torch.empty(0)  # Freed first, to keep the peak down.
            # Zeros, because masking multiplies by 0, which would not hide a NaN.
            self._storage = torch.zeros(
                room, dtype=self._compute.dtype, device=self._compute.device
            )
        shape = (self._layers, 2, slots, self._heads, length, self._width)
        self._tensor = self._storage[:size].view(shape)
        return slots

    def fill(self, first_slot: int, prompts: Sequence[list[int]]) -> None:
        """Store all of each prompt but its last token, which the first `step` takes."""
        if any(len(prompt) > 1 for prompt in prompts):
            plan = _Fill(self._slots(first_slot, len(prompts)), prompts, self._compute.device)
            with suppress(_Filled):
                self._body(**plan.inputs(), use_cache=False)

    def follow(
        self, first_slot: int, prompts: Sequence[list[int]], targets: Sequence[list[list[int]]]
    ) -> Tensor:
        """The hidden state before each token of each filled prompt's targets. Stores nothing."""
        slots = self._slots(first_slot, len(prompts))
        plan = _Follow(slots, prompts, targets, self._compute.device)
        return self._body(**plan.inputs(), use_cache=False).last_hidden_state[0]

    def step(self, tokens: Tensor, positions: Tensor, lengths: Sequence[int]) -> Tensor:
        """Add one token to each of the first slots. `lengths` is the host's count of positions."""
        plan = _Step(self._slots(0, len(tokens)), positions, lengths)
        output = self._body(
            input_ids=tokens[None], position_ids=positions[None], plan=plan, use_cache=False
        )
        return output.last_hidden_state[0]

    def move(self, source: int, target: int, length: int) -> None:
        self._tensor[:, :, target, :, :length] = self._tensor[:, :, source, :, :length]

    def _slots(self, first: int, count: int) -> Tensor:
        return self._tensor[:, :, first : first + count]


class _Filled(Exception):
    """Ends a pass at the last layer's keys and values: nothing after them is needed."""


class _Fill(Packed):
    def __init__(self, slots: Tensor, prompts: Sequence[list[int]], device: str) -> None:
        super().__init__([[prompt[:-1]] for prompt in prompts], device, causal=True)
        self._slots = slots

    def keys_and_values(self, module: Any, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        padded = super().keys_and_values(module, key, value)
        for stored, new in zip(self._slots[module.layer_idx], padded, strict=True):
            stored[:, :, : new.size(2)] = new
        if module.layer_idx == len(self._slots) - 1:
            raise _Filled
        return padded


class _Follow(Packed):
    def __init__(
        self,
        slots: Tensor,
        prompts: Sequence[list[int]],
        targets: Sequence[list[list[int]]],
        device: str,
    ) -> None:
        stored = [len(prompt) - 1 for prompt in prompts]
        trees = [
            [[], *(prompt[-1:] + target[:-1] for target in row_targets)]
            for prompt, row_targets in zip(prompts, targets, strict=True)
        ]
        super().__init__(trees, device, causal=True, first_positions=stored)
        assert self.mask is not None
        self._slots = slots[..., : max(stored), :]
        in_prompt = torch.arange(max(stored), device=device) < self._tensor(stored)[:, None]
        in_prompt = in_prompt[:, None, None].expand(-1, -1, self.mask.size(2), -1)
        self.mask = torch.cat([in_prompt, self.mask], 3)

    def keys_and_values(self, module: Any, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self._slots[module.layer_idx]
        return torch.cat([keys, self.pad(key)], 2), torch.cat([values, self.pad(value)], 2)


class _Step:
    def __init__(self, slots: Tensor, positions: Tensor, lengths: Sequence[int]) -> None:
        self._slots, self._positions = slots, positions
        self._rows = torch.arange(len(lengths), device=slots.device)
        mask = torch.arange(max(lengths), device=slots.device) <= positions[:, None]
        # Reading the cache bounds a CPU, so each few rows are read only as far as they go.
        size = _CPU_ROWS_READ_TOGETHER if slots.is_cpu else len(lengths)
        runs = [slice(start, start + size) for start in range(0, len(lengths), size)]
        self._runs = [(run, mask[run, None, None, : max(lengths[run])]) for run in runs]

    def attend(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        stored = self._slots[module.layer_idx]
        stored[0][self._rows, :, self._positions] = key
        stored[1][self._rows, :, self._positions] = value
        # Query heads that share a key head stand as its queries, so the cache is read once.
        grouped = query.unflatten(1, (key.size(1), -1))
        mixed = []
        for run, mask in self._runs:
            keys, values = stored[:, run, :, : mask.size(3)]
            mixed.append(
                scaled_dot_product_attention(grouped[run], keys, values, mask, scale=scale)
            )
        return torch.cat(mixed).flatten(1, 2)
