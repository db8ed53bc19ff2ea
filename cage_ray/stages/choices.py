"""The classifier's input, which training and predicting must agree on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from cage_ray.data.questions import Summary
from cage_ray.data.schema import Row, any_is_oracle, explains_each_choice, rows_of
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.models.questions import QuestionText
from cage_ray.stages.inputs import ModelOutline, require_choices

# For a multiple-choice model that was trained elsewhere.
_USUAL_INPUT = {
    "question": "{context}",
    "option": "{lead_in} {choice}",
    "layout": "separate",
    "max_tokens": 512,
    "scorer": "classifier",
    "picks": "label",
}


@dataclass(frozen=True)
class ChoiceTemplates:
    question: Template
    option: Template
    picks_other: bool

    @classmethod
    def of(cls, memory: Mapping[str, Any]) -> ChoiceTemplates:
        question, option = Template(memory["question"]), Template(memory["option"])
        return cls(question, option, memory["picks"] == "other")

    @property
    def columns(self) -> set[str]:
        """Those that the model reads."""
        fields = self.question.fields | self.option.fields
        return {"candidates" if name == "choice_explanation" else name for name in fields}

    def is_oracle(self, schema: pa.Schema) -> bool:
        return any_is_oracle(schema, self.columns)

    def check(self, data: Summary) -> None:
        require_choices(data)
        if self.picks_other and data.most_choices > 2:
            raise InputError(
                f"The model picks the other of two choices, and {data.name} has up to "
                f"{data.most_choices}. Give --picks label."
            )
        self.question.check(data, extra_fields=["sep"])
        self.option.check(data, extra_fields=["choice", "choice_explanation"])
        if "choice_explanation" in self.option.fields and not explains_each_choice(data.schema):
            raise InputError(
                f"The template {self.option.text!r} needs an explanation for each choice, and "
                f"{data.name} has none. Run explain --each-choice on it first."
            )
        if not self.option.fields & {"choice", "choice_explanation"}:
            raise InputError(
                f"The option template {self.option.text!r} is the same for every choice. "
                "Add {choice}."
            )

    def render(self, table: pa.Table) -> list[QuestionText]:
        return list(map(self.render_row, rows_of(table, {"choices", "label", *self.columns})))

    def render_row(self, row: Row) -> QuestionText:
        label, choices = row["label"], row["choices"]
        is_explained = "choice_explanation" in self.option.fields
        explanations = row["candidates"] if is_explained else [""] * len(choices)
        options = [
            self.option.render(row | {"choice": choice, "choice_explanation": explanation})
            for choice, explanation in zip(choices, explanations, strict=True)
        ]
        picked = 1 - label if self.picks_other and label is not None else label
        return QuestionText(self.question.render_segments(row), options, picked)


def trained_input(model: ModelOutline, given: Mapping[str, Any]) -> dict[str, Any]:
    """How to put questions to a model: as it was trained, but for what is given."""
    memory = _USUAL_INPUT | model.memory
    memory |= {name: given[name] for name in _USUAL_INPUT if given.get(name) is not None}
    if memory["scorer"] == "perplexity":
        require_language_model(model)
    elif not kinds.trained_layout(model.config):
        raise InputError(
            f"{model.name} has not been trained to pick a choice. "
            "Give the --out of train-classifier or, to predict, --scorer perplexity."
        )
    return memory


def load_scorer(memory: Mapping[str, Any], model: ModelOutline, folder: Path, compute: Any) -> Any:
    from cage_ray.models.classifier import Classifier
    from cage_ray.models.perplexity import CausalPerplexity, MaskedPerplexity

    if memory["scorer"] == "classifier":
        return Classifier(folder, compute, memory["layout"], memory["max_tokens"])
    kind = CausalPerplexity if kinds.is_causal(model.config) else MaskedPerplexity
    return kind(folder, compute, memory["max_tokens"])


def require_language_model(model: ModelOutline) -> None:
    if not (kinds.is_causal(model.config) or kinds.is_masked(model.config)):
        raise InputError(
            f"{model.name} does not predict words, so it gives no perplexity. "
            "Give a causal or masked language model."
        )
