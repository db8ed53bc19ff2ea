"""A causal model's text as tokens, and the likelihood of a target after a prompt."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cage_ray.models import kinds
from cage_ray.models.batching import pad_right
from cage_ray.models.loading import tokenize


class Continuation(NamedTuple):
    prompt: list[int]
    target: list[int]
    truncated: bool = False

    @property
    def size(self) -> int:
        return len(self.prompt) + len(self.target) - 1

    @property
    def weight(self) -> int:
        return len(self.target)

    @property
    def inputs(self) -> list[int]:
        return self.prompt + self.target[:-1]


class CausalText:
    def __init__(self, tokenizer: Any, model: Any) -> None:
        self.tokenizer = tokenizer
        self.window = kinds.window(model.config.get_text_config().to_dict())
        end, configured = tokenizer.eos_token_id, model.generation_config.eos_token_id
        self._end = [] if end is None else [end]
        others = configured if isinstance(configured, list) else [configured]
        self.stop_tokens = {end, *others} - {None}

    def prompts(self, texts: list[str]) -> list[list[int]]:
        # A model needs one token to start from. Rows that shared a list would be taken as samples.
        start = [self.tokenizer.bos_token_id] if self.tokenizer.bos_token else self._end or [0]
        return [tokens or list(start) for tokens in tokenize(self.tokenizer, texts, special=True)]

    def targets(self, texts: list[str]) -> list[list[int]]:
        spaced = [f" {text.strip()}" for text in texts]
        return [tokens + self._end for tokens in tokenize(self.tokenizer, spaced)]

    def cut(self, prompt: list[int], limit: int) -> list[int]:
        """Drop the start of a long prompt: its end has the choices and the cue to explain."""
        if len(prompt) <= limit:
            return prompt
        kept = int(prompt[0] == self.tokenizer.bos_token_id)
        return prompt[:kept] + prompt[len(prompt) - limit + kept :]

    def text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()


def padded_logprobs(model: Any, batch: Sequence[Continuation], device: str) -> Tensor:
    """Each target's log-probability, from any causal model. Padding on the right is never seen."""
    inputs = pad_right([item.inputs for item in batch], 0, device)
    ignored = -100
    labels = pad_right(
        [[ignored] * (len(item.prompt) - 1) + item.target for item in batch], ignored, device
    )
    logits = model(input_ids=inputs, attention_mask=torch.ones_like(inputs)).logits
    losses = cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
    return -losses.view_as(labels).sum(1)
