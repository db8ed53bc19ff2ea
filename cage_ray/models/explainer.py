"""From prompts to explanations, with any causal model."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cage_ray.models.batching import Progress
from cage_ray.models.causal import CausalText
from cage_ray.models.decoding import PackedDecoder, PlainDecoder, Request
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import is_packed, load_for_inference, load_tokenizer


class Explained(NamedTuple):
    explanation: str
    finish_reason: str
    reference_logprob: float | None
    reference_tokens: int | None
    truncated: bool


class Explainer:
    def __init__(
        self, folder: Path, compute: Compute, max_new_tokens: int, max_prompt_tokens: int = 1024
    ) -> None:
        model = load_for_inference(folder, "CausalLM", compute)
        self._text = CausalText(load_tokenizer(folder), model)
        self._prompt_limit = min(max_prompt_tokens, self._text.window - max_new_tokens)
        decoder = PackedDecoder if is_packed(model) else PlainDecoder
        self._decoder = decoder(model, compute, self._text.stop_tokens, max_new_tokens)

    def explain(
        self,
        prompts: list[str],
        references: Sequence[list[str]] | None = None,
        progress: Progress = lambda rows: None,
    ) -> list[Explained]:
        references = references or [[]] * len(prompts)
        targets = iter(self._text.targets([text for row in references for text in row]))
        whole_prompts = self._text.prompts(prompts)
        requests = []
        for whole, row in zip(whole_prompts, references, strict=True):
            prompt = self._text.cut(whole, self._prompt_limit)
            room = self._text.window - len(prompt)
            row_targets = [target[:room] for target in islice(targets, len(row)) if target]
            requests.append(Request(prompt, row_targets))
        self._decoder.complete(requests, progress)
        return [
            Explained(
                explanation=self._text.text(request.tokens),
                finish_reason="stop" if request.stopped else "length",
                reference_logprob=request.reference_logprob if request.references else None,
                reference_tokens=sum(map(len, request.references)) or None,
                truncated=len(whole) > self._prompt_limit,
            )
            for request, whole in zip(requests, whole_prompts, strict=True)
        ]
