"""Minimum Bayes risk: of several drawn texts, the one most like the others."""

from collections.abc import Sequence

from cage_ray.metrics.bleu import smoothed_sentence_score


def consensus(texts: Sequence[str]) -> int:
    """Its place. An empty text is like no other, so it wins only among empty ones."""

    def likeness(place: int) -> tuple[bool, float]:
        others = (text for other, text in enumerate(texts) if other != place)
        return bool(texts[place]), sum(smoothed_sentence_score(texts[place], o) for o in others)

    return max(range(len(texts)), key=likeness)
