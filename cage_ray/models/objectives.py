"""What each kind of model learns. The one training loop sees only `Objective`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from cage_ray.models.causal import CausalText, Continuation, padded_logprobs
from cage_ray.models.classifier import HEADS, ChoiceNetwork
from cage_ray.models.encoding import EncodedQuestion
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import is_packed, load_model, load_tokenizer
from cage_ray.models.packing import Packed
from cage_ray.models.questions import QuestionText

_END_TOKEN = "<|endoftext|>"


class Sums(NamedTuple):
    loss: Tensor
    correct: Tensor


class Objective(nn.Module):
    """Called on encoded examples, which each have a `size` in tokens and a `weight`.

    The loss is a sum, so that the loop can divide by the weight of the whole global batch.
    """

    def __init__(self, model: Any, tokenizer: Any, compute: Compute) -> None:
        super().__init__()
        self.model, self.tokenizer, self.compute = model, tokenizer, compute
        # Short passes waste less on padding. A packed model has none, and gains from long ones.
        self.pass_tokens = compute.pass_tokens(on_cpu=8192 if is_packed(model) else 1024)

    def encode(self, items: Sequence[Any]) -> Sequence[Any]:
        raise NotImplementedError

    def dev_results(self, loss: float, share_correct: float) -> dict[str, float]:
        raise NotImplementedError

    def _mixed_precision(self) -> torch.autocast:
        device_type = torch.device(self.compute.device).type
        return torch.autocast(device_type, torch.bfloat16, self.compute.precision == "bf16")


class ExplainerObjective(Objective):
    """The explanation and its end token, after the prompt."""

    def __init__(
        self, folder: Path, compute: Compute, dropout: float | None, max_prompt_tokens: int
    ) -> None:
        model, tokenizer = load_model(folder, "CausalLM", dropout), load_tokenizer(folder)
        if tokenizer.eos_token is None:  # GPT-1 has none, and could never learn to stop.
            tokenizer.add_special_tokens({"eos_token": _END_TOKEN})
            model.resize_token_embeddings(len(tokenizer))
            model.config.eos_token_id = tokenizer.eos_token_id
            model.generation_config.eos_token_id = tokenizer.eos_token_id
        super().__init__(model, tokenizer, compute)
        self._text, self._max_prompt_tokens = CausalText(tokenizer, model), max_prompt_tokens

    def encode(self, items: Sequence[tuple[str, str]]) -> list[Continuation]:
        prompts = self._text.prompts([prompt for prompt, _ in items])
        targets = self._text.targets([explanation for _, explanation in items])
        window, examples = self._text.window, []
        for whole, target in zip(prompts, targets, strict=True):
            limit = min(self._max_prompt_tokens, window - min(len(target), window // 2))
            prompt = self._text.cut(whole, limit)
            truncated = len(whole) > limit or len(prompt) + len(target) > window
            examples.append(Continuation(prompt, target[: window - len(prompt)], truncated))
        return examples

    def forward(self, examples: Sequence[Continuation]) -> Sums:
        if is_packed(self.model):
            loss = self._packed_loss(examples)
        else:
            with self._mixed_precision():
                loss = -padded_logprobs(self.model, examples, self.compute.device).sum()
        return Sums(loss, torch.zeros_like(loss))

    def _packed_loss(self, examples: Sequence[Continuation]) -> Tensor:
        plan = Packed([[example.inputs] for example in examples], self.compute.device, causal=True)
        scored = [
            (span[len(example.prompt) - 1 + offset], token)
            for span, example in zip(plan.spans, examples, strict=True)
            for offset, token in enumerate(example.target)
        ]
        places, targets = torch.tensor(scored, device=self.compute.device).T
        with self._mixed_precision():
            output = self.model.base_model(**plan.inputs(), use_cache=False)
            # Centred, as in `Vocabulary`: bf16 cannot tell GPT-2's own logits apart.
            weight = self.model.get_output_embeddings().weight
            centred = weight - weight.detach().mean(0)
            logits = linear(output.last_hidden_state.squeeze(0)[places], centred)
        return cross_entropy(logits.float(), targets, reduction="sum")

    def dev_results(self, loss: float, share_correct: float) -> dict[str, float]:
        return {"dev_loss": loss, "dev_perplexity": math.exp(min(loss, 700))}


class ClassifierObjective(Objective):
    """The right choice among the question's own."""

    def __init__(
        self, folder: Path, compute: Compute, dropout: float | None, layout: str, max_tokens: int
    ) -> None:
        model = load_model(folder, HEADS[layout], dropout, num_labels=2)
        super().__init__(model, load_tokenizer(folder), compute)
        self._network = ChoiceNetwork(model, self.tokenizer, layout, max_tokens, compute.device)

    def encode(self, items: Sequence[QuestionText]) -> list[EncodedQuestion]:
        return self._network.encoder.encode(items)

    def forward(self, examples: Sequence[EncodedQuestion]) -> Sums:
        with self._mixed_precision():
            logits = self._network.logits(examples)
        labels = torch.tensor([example.label for example in examples], device=logits.device)
        correct = (logits.argmax(1) == labels).sum()
        return Sums(cross_entropy(logits, labels, reduction="sum"), correct.float())

    def dev_results(self, loss: float, share_correct: float) -> dict[str, float]:
        return {"dev_loss": loss, "dev_accuracy": 100 * share_correct}
