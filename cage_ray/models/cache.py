"""A preallocated key-value cache with one slot for each row, and the passes that use it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from cage_ray.models.hardware import Compute
from cage_ray.models.packing import Packed, Tree
from cage_ray.models.stepping import FusedStep, Slots, SummedStep

_CPU_BYTES = 2**30
_MOST_GPU_TOKENS = 2**19


class Cache:
    def __init__(self, model: Any, compute: Compute) -> None:
        config = model.config
        self._body, self._compute = model.base_model, compute
        self._layers = config.num_hidden_layers
        self._heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        self._width = getattr(config, "head_dim", None) or (
            config.hidden_size // config.num_attention_heads
        )
        # A CPU's attention scores have the type of its keys, and bf16 is too coarse for them.
        self._types = (compute.dtype if compute.on_gpu else torch.float32, compute.dtype)
        self._token_size = self._layers * self._heads * self._width
        token_bytes = self._token_size * sum(kind.itemsize for kind in self._types)
        if compute.on_gpu:
            torch.cuda.empty_cache()  # Else what an earlier model freed would count as taken.
            fitting = min(_MOST_GPU_TOKENS, torch.cuda.mem_get_info()[0] // 3 // token_bytes)
        else:
            fitting = _CPU_BYTES // token_bytes
        self._budget = (compute.batch_tokens or fitting) // compute.shrink
        self._storage = self._all = Slots(torch.empty(0), torch.empty(0))

    def arrange(self, rows: int, length: int) -> int:
        """Make slots of this length, for as many of the rows as fit. Returns how many."""
        slots = max(1, min(rows, self._budget // length))
        size = slots * length * self._token_size
        if len(self._storage.keys) < size:
            # Never a little larger each time, which would leave holes of its size in the heap.
            whole = self._budget * self._token_size
            room = size if 4 * size < whole else max(size, whole)
            # Freed first, to keep the peak down.
            self._storage = self._all = Slots(torch.empty(0), torch.empty(0))
            # Zeros, because masking multiplies by 0, which would not hide a NaN.
            device = self._compute.device
            self._storage = Slots(*(torch.zeros(room, dtype=t, device=device) for t in self._types))
        shape = (self._layers, slots, self._heads, length, self._width)
        keys, values = (part[:size].view(shape) for part in self._storage)
        if not self._compute.on_gpu:
            keys = keys.view(*shape[:3], self._width, length).mT  # As `SummedStep` reads them.
        self._all = Slots(keys, values)
        return slots

    def fill(self, first_slot: int, prompts: Sequence[list[int]], stored: Sequence[int]) -> None:
        """Add each prompt's tokens after those `stored`, but for the last, which `step` takes."""
        rests = [prompt[start:-1] for prompt, start in zip(prompts, stored, strict=True)]
        if any(rests):
            # Trunks alone need no mask, which would rule out a GPU's fastest attention.
            trees = [[[], rest] for rest in rests] if any(stored) else [[rest] for rest in rests]
            plan = _Fill(self._slots(first_slot, len(trees)), trees, stored, self._compute.device)
            with suppress(_Filled):
                self._body(**plan.inputs(), use_cache=False)

    def follow(
        self, first_slot: int, prompts: Sequence[list[int]], targets: Sequence[list[list[int]]]
    ) -> Tensor:
        """The hidden state before each token of each filled prompt's targets. Stores nothing."""
        trees = [
            [[], *(prompt[-1:] + target[:-1] for target in row_targets)]
            for prompt, row_targets in zip(prompts, targets, strict=True)
        ]
        stored = [len(prompt) - 1 for prompt in prompts]
        plan = _Follow(self._slots(first_slot, len(trees)), trees, stored, self._compute.device)
        return self._body(**plan.inputs(), use_cache=False).last_hidden_state[0]

    def step(self, tokens: Tensor, positions: Tensor, longest: int) -> Tensor:
        """Add one token to each of the first slots. The host counts the `longest` row's tokens."""
        kind = FusedStep if self._compute.on_gpu else SummedStep
        plan = kind(self._slots(0, len(tokens)), positions, longest)
        output = self._body(
            input_ids=tokens[None], position_ids=positions[None], plan=plan, use_cache=False
        )
        return output.last_hidden_state[0]

    def move(self, source: int, target: int, length: int) -> None:
        for part in self._all:
            part[:, target, :, :length] = part[:, source, :, :length]

    def _slots(self, first: int, count: int) -> Slots:
        return Slots(*(part[:, first : first + count] for part in self._all))


class _Follow(Packed):
    """Each tree's branches continue the `stored` tokens of its slot."""

    def __init__(
        self, slots: Slots, trees: Sequence[Tree], stored: Sequence[int], device: str
    ) -> None:
        super().__init__(trees, device, causal=True, first_positions=stored)
        self._slots, self._most_stored = slots, max(stored)
        if self._most_stored:
            assert self.mask is not None
            in_slot = torch.arange(max(stored), device=device) < self._tensor(stored)[:, None]
            in_slot = in_slot[:, None, None].expand(-1, -1, self.mask.size(2), -1)
            self.mask = torch.cat([in_slot, self.mask], 3)

    def keys_and_values(self, module: Any, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if not self._most_stored:
            return super().keys_and_values(module, key, value)
        keys, values = (part[module.layer_idx, :, :, : self._most_stored] for part in self._slots)
        return torch.cat([keys, self.pad(key)], 2), torch.cat([values, self.pad(value)], 2)


class _Filled(Exception):
    """Ends a pass at the last layer's keys and values: nothing after them is needed."""


class _Fill(_Follow):
    """Also stores the new tokens' keys and values."""

    @cached_property
    def _slot_of_token(self) -> Tensor:
        return self._real_slots // self._sources.size(1)

    def keys_and_values(self, module: Any, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        for part, new in zip(self._slots, (key, value), strict=True):
            part[module.layer_idx][self._slot_of_token, :, self.position_ids[0]] = new.to(
                part.dtype
            )
        if module.layer_idx == len(self._slots.keys) - 1:
            raise _Filled
        return super().keys_and_values(module, key, value)
