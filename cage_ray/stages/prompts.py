"""The explainer's prompt, which training and explaining must agree on."""

from cage_ray.data.questions import Summary
from cage_ray.data.schema import Row
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.stages.inputs import ModelOutline, Outline

# From CAGE's code, and from SWAGex's subtask C.
WITH_CHOICES = "{context} {lead_in} The choices are {choices}. My commonsense tells me"
WITHOUT_CHOICES = "{context} is against common sense because"


def choose_prompt(requested: str | None, outline: Outline) -> Template:
    default = WITH_CHOICES if outline.data.with_choices else WITHOUT_CHOICES
    return Template(requested or outline.model.memory.get("prompt") or default)


def require_causal(model: ModelOutline) -> None:
    if not kinds.is_causal(model.config):
        raise model.refusal(
            "cannot write explanations. "
            "Give a causal language model, such as openai-community/gpt2."
        )


def check_prompt(prompt: Template, data: Summary, has_answers: bool) -> None:
    prompt.check(data, extra_fields=["answer"])
    if "answer" in prompt.fields and not has_answers:
        raise InputError(
            f"The prompt {prompt.text!r} has {{answer}}, which is the label in training and the "
            f"prediction in explain, and {data.name} lacks it. Label every row, or run predict."
        )


def render_prompt(prompt: Template, row: Row, answer_column: str) -> str:
    if "answer" in prompt.fields:
        row = row | {"answer": row["choices"][row[answer_column]]}
    return prompt.render(row)
