"""Scoring choices with a language model alone: the mean log-probability of each whole text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from cage_ray.models import kinds
from cage_ray.models.batching import by_length
from cage_ray.models.causal import CausalText, Continuation, padded_logprobs
from cage_ray.models.encoders import word_logits
from cage_ray.models.hardware import Compute
from cage_ray.models.linear import Vocabulary
from cage_ray.models.loading import is_packed, load_for_inference, load_tokenizer, tokenize
from cage_ray.models.packing import Packed
from cage_ray.models.questions import QuestionText
from cage_ray.models.scoring import Scorer


class _Texts(NamedTuple):
    """A question's text with each of its choices, as tokens."""

    tokens: list[list[int]]
    truncated: bool
    size: int


def _fit(texts: list[list[int]], limit: int) -> tuple[list[list[int]], bool]:
    """Cut the same start from every text, and only then a long choice's end."""
    excess = max(map(len, texts)) - limit
    if excess <= 0:
        return texts, False
    start = max(0, min(excess, _shared_length(texts) - 1))
    return [tokens[start : start + limit] for tokens in texts], True


def _shared_length(texts: list[list[int]]) -> int:
    columns = zip(*texts, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def _means(logprobs: Iterable[float], counts: Iterable[Iterable[int]]) -> Iterator[list[float]]:
    values = iter(logprobs)
    for row in counts:
        yield [sum(islice(values, count)) / count if count else -math.inf for count in row]


class CausalPerplexity(Scorer):
    """The start that a question's texts share is computed once."""

    def __init__(self, folder: Path, compute: Compute, max_tokens: int) -> None:
        super().__init__(compute)
        self._model = load_for_inference(folder, "CausalLM", compute)
        self._text = CausalText(load_tokenizer(folder), self._model)
        self._limit = min(max_tokens, self._text.window)
        if is_packed(self._model):
            self._vocabulary = Vocabulary(self._model.get_output_embeddings().weight, compute)

    def _encode(self, questions: Sequence[QuestionText]) -> list[_Texts]:
        encoded, [start] = [], self._text.prompts([""])
        for question in questions:
            texts = self._text.prompts(question.whole_texts())
            if min(map(len, texts)) == 1:  # A text's first token is given, not predicted.
                texts = [start + tokens for tokens in texts]
            texts, truncated = _fit(texts, self._limit)
            saved = _shared_length(texts) * (len(texts) - 1) if is_packed(self._model) else 0
            encoded.append(_Texts(texts, truncated, sum(map(len, texts)) - saved))
        return encoded

    def _score(self, questions: Sequence[_Texts]) -> list[list[float]]:
        if is_packed(self._model):
            counts = [[len(tokens) - 1 for tokens in question.tokens] for question in questions]
            return list(_means(self._shared_logprobs(questions).tolist(), counts))
        texts = [tokens for question in questions for tokens in question.tokens]
        items = [Continuation(tokens[:1], tokens[1:]) for tokens in texts]
        totals = iter(padded_logprobs(self._model, items, self._device).tolist())
        return [
            [next(totals) / (len(tokens) - 1) for tokens in question.tokens]
            for question in questions
        ]

    def _shared_logprobs(self, questions: Sequence[_Texts]) -> Tensor:
        trees = []
        for question in questions:
            inputs = [tokens[:-1] for tokens in question.tokens]
            shared = _shared_length(inputs)
            trees.append([inputs[0][:shared], *(tokens[shared:] for tokens in inputs)])
        plan = Packed(trees, self._device, causal=True)
        spans, places = iter(plan.spans), []
        for tree in trees:
            trunk, *branches = islice(spans, len(tree))
            places += [place for branch in branches for place in (*trunk, *branch)]
        targets = [token for row in questions for tokens in row.tokens for token in tokens[1:]]
        hidden = self._model.base_model(**plan.inputs(), use_cache=False).last_hidden_state[0]
        place_ids, target_ids = torch.tensor([places, targets], device=self._device)
        return self._vocabulary.logprobs(hidden, place_ids, target_ids)


class MaskedPerplexity(Scorer):
    """Each token is masked in turn, and only the masked place is predicted."""

    def __init__(self, folder: Path, compute: Compute, max_tokens: int) -> None:
        super().__init__(compute)
        self._model = load_for_inference(folder, "MaskedLM", compute)
        self._tokenizer = load_tokenizer(folder)
        [[self._opening, *self._closing]] = tokenize(self._tokenizer, [""], special=True)
        window = kinds.window(self._model.config.to_dict())
        self._limit = min(max_tokens, window) - 1 - len(self._closing)

    def _encode(self, questions: Sequence[QuestionText]) -> list[_Texts]:
        fitted = (_fit(tokenize(self._tokenizer, q.whole_texts()), self._limit) for q in questions)
        return [_Texts(texts, truncated, sum(map(len, texts))) for texts, truncated in fitted]

    def _score(self, questions: Sequence[_Texts]) -> list[list[float]]:
        texts = [tokens for question in questions for tokens in question.tokens]
        hidings = [(tokens, place) for tokens in texts for place in range(len(tokens))]
        logprobs = torch.empty(len(hidings), device=self._device)
        for batch in by_length([len(tokens) + 2 for tokens, _ in hidings], self._budget):
            logprobs[batch] = self._hidden_logprobs([hidings[index] for index in batch])
        return list(_means(logprobs.tolist(), (map(len, row.tokens) for row in questions)))

    def _hidden_logprobs(self, hidings: list[tuple[list[int], int]]) -> Tensor:
        mask = self._tokenizer.mask_token_id
        sequences = [
            [self._opening, *tokens[:place], mask, *tokens[place + 1 :], *self._closing]
            for tokens, place in hidings
        ]
        places = [[place + 1] for _, place in hidings]
        logits = word_logits(self._model, sequences, places, self._device)
        targets = [tokens[place] for tokens, place in hidings]
        return logits.float().log_softmax(1)[range(len(targets)), targets]
