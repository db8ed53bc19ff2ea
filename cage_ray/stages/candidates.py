"""Which of several drawn texts becomes a row's explanation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cage_ray.data.schema import Row
from cage_ray.errors import InputError
from cage_ray.metrics.consensus import agreement
from cage_ray.metrics.controls import is_copied, is_negated
from cage_ray.stages.choices import ChoiceTemplates, load_scorer, trained_input
from cage_ray.stages.inputs import Outline
from cage_ray.stages.settings import Explain

if TYPE_CHECKING:
    from cage_ray.models.explainer import Explained


def check_choosing(settings: Explain, outline: Outline) -> None:
    if not settings.temperature and (settings.samples > 1 or settings.top_p < 1):
        raise InputError("--samples and --top-p draw at random. Give a --temperature, such as 0.7.")
    if (settings.choose == "classifier") != bool(outline.classifier):
        raise InputError("--choose classifier and --classifier MODEL go together. Give both.")
    if outline.classifier:
        if settings.samples == 1:
            raise InputError("A classifier needs several texts to choose from. Give --samples.")
        templates = ChoiceTemplates.of(trained_input(outline.classifier, {}))
        if templates.columns & {"explanation", "candidates"}:
            raise InputError(
                f"{outline.classifier.name} reads explanations to pick an answer. Give a "
                "classifier whose choices are themselves explanations, as in ComVE B."
            )
        # The candidates will be its choices.
        templates.check(replace(outline.data, with_choices=outline.data.rows, most_choices=2))


class Chooser:
    def __init__(self, how: str, outline: Outline, models: Sequence[Path], compute: Any) -> None:
        self._how, self.columns = how, {"context"}
        if outline.classifier:
            memory = trained_input(outline.classifier, {})
            self._templates = ChoiceTemplates.of(memory)
            self._scorer = load_scorer(memory, outline.classifier, models[-1], compute)
            self.columns |= self._templates.columns

    def choose(
        self, rows: list[Row], drawn: list[list[Explained]], progress: Callable[[int], None]
    ) -> list[Explained]:
        """`progress` hears only of a classifier's rows, as the other ways take no time."""
        if self._how == "first" or len(drawn[0]) == 1:
            return [candidates[0] for candidates in drawn]
        running = list(map(_in_the_running, rows, drawn, strict=True))
        texts = [[made.explanation for made in candidates] for candidates in running]
        if self._how == "consensus":
            everything = ([made.explanation for made in candidates] for candidates in drawn)
            scores = list(map(agreement, texts, everything, strict=True))
        else:
            questions = [
                self._templates.render_row(row | {"choices": choices, "label": None})
                for row, choices in zip(rows, texts, strict=True)
            ]
            scores, _ = self._scorer.score(questions, progress)
        return [row[found.index(max(found))] for row, found in zip(running, scores, strict=True)]


def _in_the_running(row: Row, drawn: list[Explained]) -> list[Explained]:
    """Both ways of choosing are drawn to the context's own words, which explain nothing."""
    written = [made for made in drawn if made.explanation]
    reasons = [
        made
        for made in written
        if made.finish_reason == "stop"
        and not is_copied(made.explanation, row["context"])
        and not is_negated(made.explanation, row["context"])
    ]
    return list({made.explanation: made for made in reasons or written or drawn}.values())
