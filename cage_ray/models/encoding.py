"""A multiple-choice question as an encoder's tokens."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from cage_ray.models.loading import tokenize
from cage_ray.models.questions import QuestionText


class EncodedQuestion(NamedTuple):
    stem: list[int]
    options: list[list[int]]
    label: int | None
    truncated: bool
    size: int
    weight: int = 1


class PairEncoder:
    """Lays out `[CLS] segment [SEP] ... option [SEP]`, with the tokenizer's own markers."""

    def __init__(self, tokenizer: Any, max_tokens: int, shared_stem: bool) -> None:
        self._tokenizer, self._max_tokens, self._shared_stem = tokenizer, max_tokens, shared_stem
        probe = tokenizer("a", "a", return_special_tokens_mask=True)
        tokens = probe["input_ids"]
        words = [place for place, special in enumerate(probe["special_tokens_mask"]) if not special]
        first_end, second_start = words[len(words) // 2 - 1] + 1, words[len(words) // 2]
        self._opening = tokens[: words[0]]
        self._separator = tokens[first_end:second_start]
        self._closing = tokens[words[-1] + 1 :]
        self.option_type: int = probe.get("token_type_ids", [0] * len(tokens))[second_start]

    def encode(self, questions: Sequence[QuestionText]) -> list[EncodedQuestion]:
        texts = [text for question in questions for text in (*question.segments, *question.options)]
        pieces = iter(tokenize(self._tokenizer, texts))
        return [
            self._assemble(
                list(islice(pieces, len(question.segments))),
                list(islice(pieces, len(question.options))),
                question.label,
            )
            for question in questions
        ]

    def _assemble(
        self, segments: list[list[int]], options: list[list[int]], label: int | None
    ) -> EncodedQuestion:
        markers = len(self._opening + self._separator * len(segments) + self._closing)
        room = max(1, self._max_tokens - markers)
        longest_option = max(map(len, options))
        truncated = sum(map(len, segments)) + longest_option > room
        if truncated:
            segments = _shorten(segments, max(0, room - longest_option))
        stem = [*self._opening, *chain.from_iterable(part + self._separator for part in segments)]
        options = [option[:room] + self._closing for option in options]
        size = len(stem) * (1 if self._shared_stem else len(options)) + sum(map(len, options))
        return EncodedQuestion(stem, options, label, truncated, size)


def _shorten(segments: list[list[int]], room: int) -> list[list[int]]:
    """Short segments stay whole. Long ones lose their start, as a question ends with its point."""
    kept = {}
    order = sorted(range(len(segments)), key=lambda index: len(segments[index]))
    for done, index in enumerate(order):
        kept[index] = min(len(segments[index]), room // (len(order) - done))
        room -= kept[index]
    return [segment[len(segment) - kept[index] :] for index, segment in enumerate(segments)]
