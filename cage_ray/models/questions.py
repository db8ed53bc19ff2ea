"""A multiple-choice question as text. Apart from the models, so a driver need not load them."""

from typing import NamedTuple


class QuestionText(NamedTuple):
    segments: list[str]
    """What comes before each choice. The model's separator goes between segments."""
    options: list[str]
    label: int | None = None

    def whole_texts(self) -> list[str]:
        """Each choice after the question, as a language model reads it."""
        return [" ".join(filter(None, [*self.segments, option])) for option in self.options]
