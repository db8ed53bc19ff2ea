"""Scoring each choice with an encoder, in either input layout.

`separate` is the papers' layout: a sequence for each choice, and a multiple-choice head.
`shared` has one sequence for the question, and scores a choice by the mean over its tokens.
"""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cage_ray.models import kinds
from cage_ray.models.batching import pad_right
from cage_ray.models.encoders import only_at, pack, padded_inputs
from cage_ray.models.encoding import EncodedQuestion, PairEncoder
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import is_packed, load_for_inference, load_tokenizer
from cage_ray.models.questions import QuestionText
from cage_ray.models.scoring import Scorer

# A token head with two outputs cannot be loaded as a multiple-choice head by mistake.
HEADS = {"separate": "MultipleChoice", "shared": "TokenClassification"}


class ChoiceNetwork:
    def __init__(
        self, model: Any, tokenizer: Any, layout: str, max_tokens: int, device: str
    ) -> None:
        self._model, self._shared, self._device = model, layout == "shared", device
        limit = min(max_tokens, kinds.window(model.config.to_dict()))
        self.encoder = PairEncoder(tokenizer, limit, self._shared)

    def logits(self, questions: Sequence[EncodedQuestion]) -> Tensor:
        """A row for each question. A choice that it lacks has minus infinity."""
        scores = self._shared_stem(questions) if self._shared else self._separate(questions)
        rows = scores.flatten().float().split([len(question.options) for question in questions])
        return pad_sequence(list(rows), batch_first=True, padding_value=-torch.inf)

    def _separate(self, questions: Sequence[EncodedQuestion]) -> Tensor:
        pairs = [(question.stem, option) for question in questions for option in question.options]
        sequences = [stem + option for stem, option in pairs]
        option_type = self.encoder.option_type
        types = [[0] * len(stem) + [option_type] * len(option) for stem, option in pairs]
        if not is_packed(self._model):
            inputs = padded_inputs(self._model, sequences, self._device)
            if option_type:
                inputs["token_type_ids"] = pad_right(types, 0, self._device)
            return self._model(**{name: part[:, None] for name, part in inputs.items()}).logits
        plan = pack(self._model, [[sequence] for sequence in sequences], self._device)
        flat_types = torch.tensor([[kind for row in types for kind in row]], device=self._device)
        inputs = plan.inputs() | {"token_type_ids": flat_types, "input_ids": plan.input_ids[None]}
        with only_at(self._model, [span.start for span in plan.spans], self._device):
            return self._model(**inputs).logits

    def _shared_stem(self, questions: Sequence[EncodedQuestion]) -> Tensor:
        trees = [[question.stem, *question.options] for question in questions]
        plan = pack(self._model, trees, self._device)
        is_option = [number > 0 for tree in trees for number in range(len(tree))]
        places = list(compress(plan.spans, is_option))
        types = (plan.branch > 0)[None] * self.encoder.option_type
        with only_at(self._model, [place for span in places for place in span], self._device):
            logits = self._model(**plan.inputs(), token_type_ids=types).logits.squeeze(1).float()
        lengths = torch.tensor([len(span) for span in places], device=self._device)
        return torch.segment_reduce(logits[:, 1] - logits[:, 0], "mean", lengths=lengths)


class Classifier(Scorer):
    """A trained classifier. Its scores are probabilities."""

    def __init__(self, folder: Path, compute: Compute, layout: str, max_tokens: int) -> None:
        super().__init__(compute)
        model = load_for_inference(folder, HEADS[layout], compute)
        self._network = ChoiceNetwork(
            model, load_tokenizer(folder), layout, max_tokens, self._device
        )

    def _encode(self, questions: Sequence[QuestionText]) -> list[EncodedQuestion]:
        return self._network.encoder.encode(questions)

    def _score(self, questions: Sequence[EncodedQuestion]) -> list[list[float]]:
        rows = self._network.logits(questions).softmax(1).tolist()
        return [row[: len(question.options)] for row, question in zip(rows, questions, strict=True)]
