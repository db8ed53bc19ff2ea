"""The classifier's input, which training and predicting must agree on."""

from dataclasses import dataclass

import pyarrow as pa

from cage_ray.data.questions import Summary
from cage_ray.data.schema import rows_of
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.models.questions import QuestionText
from cage_ray.stages.inputs import require_choices


@dataclass(frozen=True)
class ChoiceTemplates:
    question: Template
    option: Template

    def check(self, data: Summary) -> None:
        require_choices(data)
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
                row["label"],
            )
            for row in rows
        ]
