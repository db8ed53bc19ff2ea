"""Tuning a language model on the text of each question's right choice."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn.functional import cross_entropy

from cage_ray.models import kinds
from cage_ray.models.causal import Continuation
from cage_ray.models.encoders import word_logits
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import load_model, load_tokenizer, tokenize
from cage_ray.models.objectives import ExplainerObjective, Objective, Sums
from cage_ray.models.questions import QuestionText

_HIDDEN_SHARE = 0.15


def _right_texts(items: Sequence[QuestionText]) -> list[str]:
    return [item.whole_texts()[item.label or 0] for item in items]


class CausalTextObjective(ExplainerObjective):
    """Every token but the first, which the scorer does not predict either."""

    def encode(self, items: Sequence) -> list[Continuation]:
        [start], limit = self._text.prompts([""]), min(self._max_prompt_tokens, self._text.window)
        examples = []
        for whole in self._text.prompts(_right_texts(items)):
            tokens = start + whole if len(whole) == 1 else whole[-limit:]
            examples.append(Continuation(tokens[:1], tokens[1:], len(whole) > limit))
        return examples


class _Text(NamedTuple):
    tokens: list[int]
    truncated: bool
    size: int
    weight: int
    """How many of its tokens are hidden."""


class MaskedTextObjective(Objective):
    """BERT's own: of the hidden tokens, 80% are masked, 10% swapped and 10% left as they are."""

    def __init__(
        self, folder: Path, compute: Compute, dropout: float | None, max_tokens: int
    ) -> None:
        super().__init__(load_model(folder, "MaskedLM", dropout), load_tokenizer(folder), compute)
        [[self._opening, *self._closing]] = tokenize(self.tokenizer, [""], special=True)
        window = kinds.window(self.model.config.to_dict())
        self._limit = min(max_tokens, window) - 1 - len(self._closing)

    def encode(self, items: Sequence[QuestionText]) -> list[_Text]:
        examples = []
        for whole in tokenize(self.tokenizer, _right_texts(items)):
            words = whole[-self._limit :] or [self.tokenizer.mask_token_id]
            tokens = [self._opening, *words, *self._closing]
            hidden = max(1, round(_HIDDEN_SHARE * len(words)))
            examples.append(_Text(tokens, len(whole) > self._limit, len(tokens), hidden))
        return examples

    def forward(self, examples: Sequence[_Text]) -> Sums:
        sequences, places, targets = [], [], []
        for example in examples:
            tokens, words = list(example.tokens), example.size - 1 - len(self._closing)
            hidden = (torch.randperm(words)[: example.weight] + 1).tolist()
            for place, draw in zip(hidden, torch.rand(len(hidden)).tolist(), strict=True):
                targets.append(tokens[place])
                if draw < 0.8:
                    tokens[place] = self.tokenizer.mask_token_id
                elif draw < 0.9:
                    tokens[place] = int(torch.randint(len(self.tokenizer), ()))
            sequences.append(tokens)
            places.append(hidden)
        with self._mixed_precision():
            logits = word_logits(self.model, sequences, places, self.compute.device).float()
        loss = cross_entropy(logits, torch.tensor(targets, device=logits.device), reduction="sum")
        return Sums(loss, torch.zeros_like(loss))

    def dev_results(self, loss: float, share_correct: float) -> dict[str, float]:
        return {"dev_loss": loss}
