"""What every way of scoring choices has in common."""

from collections.abc import Sequence
from typing import Any

import torch

from cage_ray.models.batching import Progress, by_length
from cage_ray.models.hardware import Compute
from cage_ray.models.questions import QuestionText


class Scorer:
    """Encoded questions have a `size` in tokens, and say whether they were `truncated`."""

    def __init__(self, compute: Compute) -> None:
        self._device, self._budget = compute.device, compute.pass_tokens(on_cpu=1024)

    @torch.inference_mode()
    def score(
        self, questions: Sequence[QuestionText], progress: Progress = lambda rows: None
    ) -> tuple[list[list[float]], int]:
        """Each choice's score, and how many questions were cut to fit."""
        encoded = self._encode(questions)
        scores: dict[int, list[float]] = {}
        for batch in by_length([question.size for question in encoded], self._budget):
            scores.update(zip(batch, self._score([encoded[index] for index in batch]), strict=True))
            progress(len(batch))
        ordered = [scores[index] for index in range(len(encoded))]
        return ordered, sum(question.truncated for question in encoded)

    def _encode(self, questions: Sequence[QuestionText]) -> Sequence[Any]:
        raise NotImplementedError

    def _score(self, questions: Sequence[Any]) -> list[list[float]]:
        raise NotImplementedError
