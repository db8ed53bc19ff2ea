"""Corpus BLEU-4 in two conventions, from counts that add up across shards."""

import math
from collections.abc import Sequence
from itertools import chain

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

_ORDERS = 4
COUNTS = 2 * _ORDERS + 2
"""Matched n-grams of each order, all n-grams of each order, and the two lengths."""

_tokenize = Tokenizer13a()


def sacrebleu_counts(text: str, references: Sequence[str], lowercase: bool) -> list[int]:
    words, *reference_words = (
        _tokenize((item.lower() if lowercase else item).rstrip()).split()
        for item in (text, *references)
    )
    closest = min(map(len, reference_words), key=lambda length: (abs(length - len(words)), length))
    return _counts(words, reference_words, closest)


def comve_counts(text: str, references: Sequence[str]) -> list[int]:
    """The official scorer splits on whitespace alone, and measures by the shortest reference."""
    reference_words = [reference.split() for reference in references]
    return _counts(text.split(), reference_words, min(map(len, reference_words)))


def sacrebleu_score(counts: Sequence[int]) -> float:
    matched, total = list(counts[:_ORDERS]), list(counts[_ORDERS:-2])
    return BLEU.compute_bleu(matched, total, counts[-2], counts[-1], smooth_method="exp").score


def sacrebleu_signature(reference_counts: set[int], lowercase: bool) -> str:
    metric = BLEU(lowercase=lowercase)
    metric.num_refs = min(reference_counts) if len(reference_counts) == 1 else -1
    return str(metric.get_signature())


def comve_score(counts: Sequence[int]) -> float:
    matched, total, (length, reference_length) = counts[:_ORDERS], counts[_ORDERS:-2], counts[-2:]
    if not all(matched):
        return 0.0
    precision = math.prod(hits / count for hits, count in zip(matched, total, strict=True))
    return 100 * precision ** (1 / _ORDERS) * math.exp(min(0, 1 - reference_length / length))


def smoothed_sentence_score(text: str, reference: str) -> float:
    """With one added to the counts of longer n-grams, of which short texts share few."""
    counts = comve_counts(text, [reference])
    for order in range(1, _ORDERS):
        counts[order] += 1
        counts[_ORDERS + order] += 1
    return comve_score(counts)


def _counts(words: list[str], references: list[list[str]], reference_length: int) -> list[int]:
    matched = [0] * _ORDERS
    for order in range(1, _ORDERS + 1):
        matched[order - 1] = _matches(words, references, order)
        if not matched[order - 1]:
            break  # A longer n-gram would hold a matching shorter one.
    total = [max(0, len(words) - skipped) for skipped in range(_ORDERS)]
    return [*matched, *total, len(words), reference_length]


def _matches(words: list[str], references: list[list[str]], order: int) -> int:
    """An n-gram counts at most as often as one reference has it."""
    ours, *theirs = (_ngrams(item, order) for item in (words, *references))
    distinct = set(ours)
    shared = distinct.intersection(chain.from_iterable(theirs))
    if len(distinct) == len(ours):
        return len(shared)
    return sum(
        min(ours.count(ngram), max(ngrams.count(ngram) for ngrams in theirs)) for ngram in shared
    )


def _ngrams(words: list[str], order: int) -> Sequence[object]:
    if order == 1:
        return words
    return list(zip(*[words[start:] for start in range(order)], strict=False))
