"""Running an encoder on token sequences, packed where the model allows it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from cage_ray.models import kinds
from cage_ray.models.batching import pad_right
from cage_ray.models.loading import is_packed
from cage_ray.models.packing import Packed, Tree


def pack(model: Any, trees: Sequence[Tree], device: str) -> Packed:
    first_position = kinds.first_position(model.config.to_dict())
    return Packed(trees, device, causal=False, first_positions=first_position)


def padded_inputs(model: Any, sequences: Sequence[Sequence[int]], device: str) -> dict[str, Tensor]:
    return {
        "input_ids": pad_right(sequences, model.config.pad_token_id or 0, device),
        "attention_mask": pad_right([[1] * len(tokens) for tokens in sequences], 0, device),
    }


@contextmanager
def only_at(model: Any, places: Any, device: str) -> Iterator[None]:
    """After its last attention, a packed encoder goes on with these tokens alone.

    Each becomes a sequence of one token, which is where the model's own head looks.
    """
    index = torch.as_tensor(places, device=device)
    after_attention = model.base_model.encoder.layer[-1].attention.output
    with after_attention.register_forward_pre_hook(
        lambda module, states: tuple(state.squeeze(0)[index, None] for state in states)
    ):
        yield


def word_logits(
    model: Any, sequences: Sequence[list[int]], places: Sequence[Sequence[int]], device: str
) -> Tensor:
    """A masked language model's prediction at some places of each sequence."""
    chosen = [(row, place) for row, row_places in enumerate(places) for place in row_places]
    if not is_packed(model):
        rows, columns = torch.tensor(chosen, device=device).T
        return model(**padded_inputs(model, sequences, device)).logits[rows, columns]
    plan = pack(model, [[sequence] for sequence in sequences], device)
    with only_at(model, [plan.spans[row][place] for row, place in chosen], device):
        return model(**plan.inputs()).logits[:, 0]
