"""train-classifier: one example for each labelled question."""

from pathlib import Path
from typing import Any

from cage_ray.data.questions import Questions
from cage_ray.data.schema import explains_each_choice
from cage_ray.errors import InputError
from cage_ray.models import kinds
from cage_ray.models.questions import QuestionText
from cage_ray.runtime.jobs import TrainingJob
from cage_ray.stages.choices import ChoiceTemplates, require_language_model
from cage_ray.stages.inputs import Inputs, ModelOutline, Outline
from cage_ray.stages.settings import TrainClassifier
from cage_ray.store.folder import StageFolder
from cage_ray.store.manifest import Outcome


def check(settings: TrainClassifier, outline: Outline) -> Outline:
    explained = "explanation" in outline.data.schema.names
    question = settings.question or ("{context}{sep}{explanation}" if explained else "{context}")
    option = "{lead_in} {choice}"
    if explains_each_choice(outline.data.schema):
        option += " {choice_explanation}"
    memory = settings.model_dump(include={"max_tokens", "picks", "scorer"})
    memory |= {"question": question, "option": settings.option or option}
    if settings.scorer == "perplexity":
        require_language_model(outline.model)
    else:
        memory["layout"] = _layout(settings, outline.model)
    for data in outline.tables:
        ChoiceTemplates.of(memory).check(data)
        if not data.labelled:
            raise InputError(f"{data.name} has no labels to learn or score. Give data that has.")
    return outline.remembering(memory)


def _layout(settings: TrainClassifier, model: ModelOutline) -> str:
    if not kinds.is_encoder(model.config):
        raise model.refusal(
            "cannot be a classifier. Give a BERT-like encoder, such as FacebookAI/roberta-base."
        )
    if settings.layout == "shared" and not kinds.can_pack(model.config):
        raise model.refusal("cannot use the shared layout. Use separate.")
    usual = "shared" if kinds.can_pack(model.config) else "separate"
    return settings.layout or kinds.trained_layout(model.config) or usual


def run(settings: TrainClassifier, inputs: Inputs, folder: StageFolder, title: str) -> Outcome:
    from cage_ray.runtime.training import train

    trained = check(settings, inputs.outline()).model
    memory = trained.memory
    templates = ChoiceTemplates.of(memory)

    def make_objective(model: Path, compute: Any) -> Any:
        from cage_ray.models.objectives import ClassifierObjective
        from cage_ray.models.text_objectives import CausalTextObjective, MaskedTextObjective

        dropout, max_tokens = settings.dropout, settings.max_tokens
        if settings.scorer == "classifier":
            return ClassifierObjective(model, compute, dropout, memory["layout"], max_tokens)
        kind = CausalTextObjective if kinds.is_causal(trained.config) else MaskedTextObjective
        return kind(model, compute, dropout, max_tokens)

    job = TrainingJob.from_settings(
        dict(settings),
        title=title,
        models=inputs.models,
        make_objective=make_objective,
        memory=memory,
        train=_examples(inputs.data, templates),
        dev=_examples(inputs.dev, templates) if inputs.dev else [],
    )
    outcome = train(job, folder)
    outcome.results["rows_without_labels"] = inputs.data.summary.rows - len(job.train)
    outcome.results["rows_shared_with_dev"] = inputs.rows_shared_with_dev()
    outcome.results["oracle"] = bool(inputs.dev and templates.is_oracle(inputs.dev.summary.schema))
    return outcome


def _examples(questions: Questions, templates: ChoiceTemplates) -> list[QuestionText]:
    return [item for item in templates.render(questions.table()) if item.label is not None]
