"""A multiple-choice question as text. Apart from the models, so a driver need not load them."""

from typing import NamedTuple


class QuestionText(NamedTuple):
    segments: list[str]
    """What comes before each choice. The model's separator goes between segments."""
    options: list[str]
    label: int | None = None
