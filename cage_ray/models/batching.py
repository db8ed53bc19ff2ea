"""Batches formed by length, under a budget of tokens."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch

Progress = Callable[[int], None]
"""Told how many more rows are done."""


def by_length(
    sizes: Sequence[int], budget: int, among: Iterable[int] | None = None
) -> Iterator[list[int]]:
    """Indices, longest first, so that a batch padded to its first item fits the budget."""
    order = sorted(range(len(sizes)) if among is None else among, key=lambda index: -sizes[index])
    start = 0
    while start < len(order):
        count = max(1, budget // max(1, sizes[order[start]]))
        yield order[start : start + count]
        start += count


def epoch_batches(count: int, batch_size: int, seed: int, epoch: int) -> list[list[int]]:
    """The global batches of one epoch. The last may be short: no example is dropped."""
    order = np.random.default_rng([seed, epoch]).permutation(count).tolist()
    return [order[start : start + batch_size] for start in range(0, count, batch_size)]


def deal(
    indices: Iterable[int], sizes: Sequence[int], workers: int, budget: int
) -> list[list[list[int]]]:
    """Each worker's passes over one global batch.

    Workers wait for each other at every pass, so all get as many passes, some of them empty.
    """
    order = sorted(indices, key=lambda index: -sizes[index])
    hands = [list(by_length(sizes, budget, order[rank::workers])) for rank in range(workers)]
    passes = max(map(len, hands))
    return [hand + [[]] * (passes - len(hand)) for hand in hands]


def learning_rate_factor(step: int, steps: int, warmup: float) -> float:
    """Rises in a line over the `warmup` share of the steps, then falls in a line towards 0."""
    rising = math.ceil(warmup * steps)
    return (step + 1) / (rising + 1) if step < rising else (steps - step) / (steps - rising)


def pad_right(rows: Sequence[Sequence[int]], filler: int, device: str) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[filler] * (width - len(row))] for row in rows], device=device)
