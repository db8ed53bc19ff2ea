"""The classifier's input, which training and predicting must agree on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from cage_ray.data.questions import Summary
from cage_ray.data.schema import any_is_oracle, rows_of
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.models.questions import QuestionText
from cage_ray.stages.inputs import Outline, require_choices


@dataclass(frozen=True)
class ChoiceTemplates:
    question: Template
    option: Template
    picks_other: bool

    @classmethod
    def of(cls, memory: Mapping[str, Any]) -> "ChoiceTemplates":
        question, option = Template(memory["question"]), Template(memory["option"])
        return cls(question, option, memory["picks"] == "other")

    def is_oracle(self, schema: pa.Schema) -> bool:
        return any_is_oracle(schema, self.question.fields | self.option.fields)

    def check(self, data: Summary) -> None:
        require_choices(data)
        if self.picks_other and data.most_choices > 2:
            raise InputError(
                f"The model picks the other of two choices, and {data.name} has up to "
                f"{data.most_choices}. Give --picks label."
            )
        self.question.check(data, extra_fields=["sep"])
        self.option.check(data, extra_fields=["choice"])
        if "choice" not in self.option.fields:
            raise InputError(
                f"The option template {self.option.text!r} is the same for every choice. "
                "Add {choice}."
            )

    def render(self, table: pa.Table) -> list[QuestionText]:
        rows = rows_of(table, {"choices", "label", *self.question.fields, *self.option.fields})
        return [
            QuestionText(
                self.question.render_segments(row),
                [self.option.render(row | {"choice": choice}) for choice in row["choices"]],
                1 - row["label"] if self.picks_other and row["label"] is not None else row["label"],
            )
            for row in rows
        ]


def require_language_model(outline: Outline) -> None:
    if not (kinds.is_causal(outline.config) or kinds.is_masked(outline.config)):
        raise InputError(
            f"{outline.model_name} does not predict words, so it gives no perplexity. "
            "Give a causal or masked language model."
        )
