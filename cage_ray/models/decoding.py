"""Decoding of many prompts, with the likelihood of each one's references."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from cage_ray.models.batching import Progress, by_length
from cage_ray.models.cache import Cache
from cage_ray.models.causal import Continuation, padded_logprobs
from cage_ray.models.hardware import Compute
from cage_ray.models.linear import Vocabulary
from cage_ray.models.prefill import admission_order, prefill
from cage_ray.models.sampling import Sampling

_GPU_STEPS_BETWEEN_READS = 8


@dataclass
class Request:
    """One row, which a decoder completes in place."""

    prompt: list[int]
    references: list[list[int]]
    draws: np.random.Generator | None = None
    tokens: list[int] = field(default_factory=list)
    stopped: bool = False
    reference_logprob: float = 0.0

    @property
    def stored(self) -> int:
        """How many of its tokens are in the cache: all but the last."""
        return len(self.prompt) + len(self.tokens) - 1

    def extend(self, tokens: list[int], stop_tokens: set[int]) -> None:
        for token in tokens:
            self.stopped = self.stopped or token in stop_tokens
            if not self.stopped:
                self.tokens.append(token)


type _Branch = list[Request]
"""A row's samples whose texts are the same so far. They share a slot, and the work on it."""


def _draws(requests: Sequence[Request]) -> list[np.random.Generator]:
    return [request.draws for request in requests if request.draws]


class PackedDecoder:
    """Keeps the batch full: a finished row's slot goes to a waiting row."""

    def __init__(
        self,
        model: Any,
        compute: Compute,
        stop_tokens: set[int],
        limit: int,
        sampling: Sampling | None,
    ) -> None:
        self._cache, self._sampling = Cache(model, compute), sampling
        self._vocabulary = Vocabulary(model.get_output_embeddings().weight, compute)
        self._device, self._stop_tokens, self._limit = compute.device, stop_tokens, limit
        self._pass_tokens = compute.pass_tokens(on_cpu=1024)
        # Reading tokens back makes the host wait for a GPU, so it is done now and then.
        # Samples can part at any step, so they are read at each.
        reads_seldom = compute.on_gpu and not sampling
        self._steps_between_reads = _GPU_STEPS_BETWEEN_READS if reads_seldom else 1

    @torch.inference_mode()
    def complete(self, requests: Sequence[Request], progress: Progress) -> None:
        waiting = deque(sorted(requests, key=lambda request: -len(request.prompt)))
        while waiting:
            # Slots are as long as the longest row, so much shorter rows get slots of their own.
            length = len(waiting[0].prompt) + self._limit
            similar = sum(2 * (len(row.prompt) + self._limit) > length for row in waiting)
            rows = [waiting.popleft() for _ in range(similar)]
            group = deque(rows[index] for index in admission_order([row.prompt for row in rows]))
            self._complete_group(group, self._cache.arrange(similar, length), progress)

    def _complete_group(self, waiting: deque[Request], slots: int, progress: Progress) -> None:
        live: list[_Branch] = []
        while waiting or live:
            # Any sample may come to need a slot of its own.
            promised = sum(map(len, live))
            if waiting and promised <= slots * 7 // 8:
                admitted = [waiting.popleft() for _ in range(min(len(waiting), slots - promised))]
                live += self._admit(admitted, first_slot=len(live))
            self._advance(live)
            progress(self._retire(live))
            self._fork(live)

    def _admit(self, requests: list[Request], first_slot: int) -> list[_Branch]:
        """Gives them in the order of their slots."""
        branches = [list(rows) for _, rows in groupby(requests, lambda row: id(row.prompt))]
        prompts = [branch[0].prompt for branch in branches]
        order = prefill(self._cache, first_slot, prompts, self._pass_tokens)
        self._score_all_references([branches[index][0] for index in order], first_slot)
        return [branches[index] for index in order]

    def _score_all_references(self, requests: list[Request], first_slot: int) -> None:
        # References get passes of their own, so that they cannot sway even the text's rounding.
        start = tokens = 0
        for end, request in enumerate(requests, start=1):
            tokens += sum(map(len, request.references))
            if tokens and (tokens >= self._pass_tokens // 2 or end == len(requests)):
                self._score_references(requests[start:end], first_slot + start)
                start, tokens = end, 0

    def _score_references(self, requests: list[Request], first_slot: int) -> None:
        references = [request.references for request in requests]
        hidden = self._cache.follow(first_slot, [row.prompt for row in requests], references)
        tokens = [[token for reference in row for token in reference] for row in references]
        targets = torch.tensor([token for row in tokens for token in row], device=self._device)
        logprobs = self._vocabulary.logprobs(hidden, slice(None), targets).cpu().double()
        for request, part in zip(requests, logprobs.split(list(map(len, tokens))), strict=True):
            request.reference_logprob = part.sum().item()

    def _advance(self, live: list[_Branch]) -> None:
        firsts, rows = [branch[0] for branch in live], [row for branch in live for row in branch]
        last_places = [row.stored for row in firsts]
        last_tokens = [(row.tokens or row.prompt)[-1] for row in firsts]
        tokens, positions = torch.tensor([last_tokens, last_places], device=self._device)
        slot_of_row = [slot for slot, branch in enumerate(live) for _ in branch]
        room = self._limit - max(len(row.tokens) for row in firsts)
        produced = []
        for step in range(min(room, self._steps_between_reads)):
            hidden = self._cache.step(tokens, positions + step, max(last_places) + step + 1)
            if self._sampling:
                logits = self._vocabulary.logits(hidden)[slot_of_row]
                tokens = self._sampling.draw(logits, _draws(rows))
            else:
                tokens = self._vocabulary.likeliest(hidden)
            produced.append(tokens)
        for row, new_tokens in zip(rows, torch.stack(produced, 1).tolist(), strict=True):
            row.extend(new_tokens, self._stop_tokens)

    def _retire(self, live: list[_Branch]) -> int:
        """Move the last branches into finished ones' slots, so that live slots stay adjacent."""
        before = sum(map(len, live))
        for slot in reversed(range(len(live))):
            live[slot] = [
                row for row in live[slot] if not row.stopped and len(row.tokens) < self._limit
            ]
            if not live[slot]:
                last = live.pop()
                if slot < len(live):
                    live[slot] = last
                    self._cache.move(len(live), slot, last[0].stored)
        return before - sum(map(len, live))

    def _fork(self, live: list[_Branch]) -> None:
        """Samples that have just drawn different tokens go on in different slots."""
        for slot in range(len(live)):
            by_token = defaultdict(list)
            for row in live[slot]:
                by_token[row.tokens[-1]].append(row)
            live[slot], *others = by_token.values()
            for branch in others:
                self._cache.move(slot, len(live), branch[0].stored)
                live.append(branch)


class PlainDecoder:
    """transformers' `generate`, on prompts of equal length: not every model can skip padding."""

    def __init__(
        self,
        model: Any,
        compute: Compute,
        stop_tokens: set[int],
        limit: int,
        sampling: Sampling | None,
    ) -> None:
        self._model, self._compute, self._sampling = model, compute, sampling
        self._stop_tokens, self._limit = stop_tokens, limit
        # Replaced whole, so that a model's own sampling settings and penalties do not apply.
        model.generation_config = GenerationConfig(
            max_new_tokens=limit,
            do_sample=False,
            eos_token_id=sorted(stop_tokens) or None,
            pad_token_id=min(stop_tokens, default=0),
        )

    @torch.inference_mode()
    def complete(self, requests: Sequence[Request], progress: Progress) -> None:
        ordered = sorted(requests, key=lambda request: len(request.prompt))
        for length, equals in groupby(ordered, key=lambda request: len(request.prompt)):
            rows, sizes = list(equals), length + self._limit
            for batch in by_length([sizes] * len(rows), self._compute.pass_tokens(on_cpu=4096)):
                self._generate([rows[index] for index in batch])
                self._score_references([rows[index] for index in batch])
                progress(len(batch))

    def _generate(self, requests: list[Request]) -> None:
        prompts = torch.tensor([row.prompt for row in requests], device=self._compute.device)

        def favour_drawn_token(tokens: Tensor, logits: Tensor) -> Tensor:
            if self._sampling is None:
                return logits
            drawn = self._sampling.draw(logits, _draws(requests))
            return logits.scatter(1, drawn[:, None], torch.inf)

        output = self._model.generate(
            prompts, attention_mask=torch.ones_like(prompts), logits_processor=[favour_drawn_token]
        )
        for request, tokens in zip(requests, output[:, prompts.size(1) :].tolist(), strict=True):
            request.extend(tokens, self._stop_tokens)

    def _score_references(self, requests: list[Request]) -> None:
        owners = [row for row in requests for _ in row.references]
        items = [Continuation(row.prompt, target) for row in requests for target in row.references]
        for batch in by_length(
            [item.size for item in items], self._compute.pass_tokens(on_cpu=1024)
        ):
            chosen = [items[index] for index in batch]
            logprobs = padded_logprobs(self._model, chosen, self._compute.device)
            for index, logprob in zip(batch, logprobs.tolist(), strict=True):
                owners[index].reference_logprob += logprob
