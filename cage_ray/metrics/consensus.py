"""Minimum Bayes risk: how like a model's other draws a text is."""

from collections import Counter
from collections.abc import Sequence

from cage_ray.metrics.bleu import smoothed_sentence_score


def agreement(texts: Sequence[str], drawn: Sequence[str]) -> list[float]:
    """Each text is one of those drawn, and is compared with the rest."""
    counts = Counter(drawn)
    return [
        sum(
            (count - (other == text)) * smoothed_sentence_score(text, other)
            for other, count in counts.items()
        )
        for text in texts
    ]
