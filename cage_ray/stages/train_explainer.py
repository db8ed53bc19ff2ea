"""train-explainer: one example for each reference of each question."""

from pathlib import Path
from typing import Any

from cage_ray.data.questions import Questions
from cage_ray.data.schema import rows_of
from cage_ray.data.templates import Template
from cage_ray.errors import InputError
from cage_ray.runtime.jobs import TrainingJob
from cage_ray.stages.inputs import Inputs, Outline
from cage_ray.stages.prompts import check_prompt, choose_prompt, render_prompt, require_causal
from cage_ray.stages.settings import TrainExplainer
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome


def check(settings: TrainExplainer, outline: Outline) -> Outline:
    require_causal(outline.model)
    prompt = choose_prompt(settings.prompt, outline)
    for data in outline.tables:
        if settings.learns == "right-choice" and not data.labelled:
            raise InputError(f"{data.name} has no labels, and so no right choices. Give some.")
        if settings.learns == "references" and not data.with_references:
            raise InputError(
                f"{data.name} has no references, which are what an explainer learns to write. "
                "Give data that has them, such as cqa-1.0:train."
            )
        check_prompt(prompt, data, has_answers=data.labelled == data.rows)
    return outline.remembering({"prompt": prompt.text})


def run(settings: TrainExplainer, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    from cage_ray.runtime.training import train

    memory = check(settings, inputs.outline()).model.memory
    prompt = Template(memory["prompt"])

    def make_objective(model: Path, compute: Any) -> Any:
        from cage_ray.models.objectives import ExplainerObjective

        return ExplainerObjective(model, compute, settings.dropout, settings.max_prompt_tokens)

    job = TrainingJob.from_settings(
        dict(settings),
        title=title,
        models=inputs.models,
        make_objective=make_objective,
        memory=memory,
        train=_examples(inputs.data, prompt, settings.learns),
        dev=_examples(inputs.dev, prompt, settings.learns) if inputs.dev else [],
    )
    outcome = train(job, folder)
    data = inputs.data.summary
    used = data.with_references if settings.learns == "references" else data.labelled
    outcome.results["rows_left_out"] = data.rows - used
    outcome.results["rows_shared_with_dev"] = inputs.rows_shared_with_dev()
    return outcome


def _examples(questions: Questions, prompt: Template, learns: str) -> list[tuple[str, str]]:
    rows = rows_of(questions.table(), {"choices", "label", "references", *prompt.fields})
    if learns == "right-choice":
        labelled = (row for row in rows if row["label"] is not None)
        rows = [row | {"references": [row["choices"][row["label"]]]} for row in labelled]
    return [
        (render_prompt(prompt, row, "label"), reference)
        for row in rows
        for reference in row["references"]
    ]
