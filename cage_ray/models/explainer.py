"""From prompts to explanations, with any causal model."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from numpy.random import default_rng

from cage_ray.models.batching import Progress
from cage_ray.models.causal import CausalText
from cage_ray.models.decoding import PackedDecoder, PlainDecoder, Request
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import is_packed, load_for_inference, load_tokenizer
from cage_ray.models.sampling import Sampling


class Explained(NamedTuple):
    explanation: str
    finish_reason: str
    reference_logprob: float | None
    reference_tokens: int | None
    truncated: bool


class Explainer:
    def __init__(
        self,
        folder: Path,
        compute: Compute,
        max_new_tokens: int,
        max_prompt_tokens: int = 1024,
        sampling: Sampling | None = None,
    ) -> None:
        model = load_for_inference(folder, "CausalLM", compute)
        self._text = CausalText(load_tokenizer(folder), model)
        self._prompt_limit = min(max_prompt_tokens, self._text.window - max_new_tokens)
        decoder = PackedDecoder if is_packed(model) else PlainDecoder
        self._decoder = decoder(model, compute, self._text.stop_tokens, max_new_tokens, sampling)

    def explain(
        self,
        prompts: list[str],
        references: Sequence[list[str]] | None = None,
        progress: Progress = lambda texts: None,
        seeds: Sequence[Sequence[int]] | None = None,
    ) -> list[Explained]:
        """With `seeds`, a prompt gets a text for each of its own. The first has its references."""
        references = references or [[]] * len(prompts)
        targets = iter(self._text.targets([text for row in references for text in row]))
        requests, truncated = [], []
        for row, whole in enumerate(self._text.prompts(prompts)):
            prompt = self._text.cut(whole, self._prompt_limit)
            room = self._text.window - len(prompt)
            scored = [target[:room] for target in islice(targets, len(references[row])) if target]
            for number, draws in enumerate(map(default_rng, seeds[row]) if seeds else [None]):
                requests.append(Request(prompt, [] if number else scored, draws))
                truncated.append(len(whole) > self._prompt_limit)
        self._decoder.complete(requests, progress)
        return [
            Explained(
                explanation=self._text.text(request.tokens),
                finish_reason="stop" if request.stopped else "length",
                reference_logprob=request.reference_logprob if request.references else None,
                reference_tokens=sum(map(len, request.references)) or None,
                truncated=was_cut,
            )
            for request, was_cut in zip(requests, truncated, strict=True)
        ]

    def as_read(self, prompts: list[str]) -> list[str]:
        """Each prompt, without the start that a long one loses."""
        return [
            text
            if len(whole) <= self._prompt_limit
            else self._text.text(self._text.cut(whole, self._prompt_limit))
            for text, whole in zip(prompts, self._text.prompts(prompts), strict=True)
        ]
