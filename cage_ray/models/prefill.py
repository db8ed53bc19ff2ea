"""Puts prompts in the cache. A start that several share, such as instructions, is computed once."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from cage_ray.models.batching import by_length
from cage_ray.models.cache import Cache


class _Entry(NamedTuple):
    row: int
    prompt: list[int]
    lender: int
    borrowed: int
    """How many of its first tokens are copied from the slot of the row `lender`."""

    @property
    def computed(self) -> int:
        return len(self.prompt) - self.borrowed


def admission_order(prompts: Sequence[list[int]]) -> list[int]:
    """Keeps each lender's borrowers behind it, and is otherwise longest first.

    A step reads every slot as far as the longest row goes, so rows should be of like length.
    """
    by_text = sorted(range(len(prompts)), key=prompts.__getitem__)
    entries = list(_entries([prompts[index] for index in by_text]))
    by_lender = sorted(entries, key=lambda entry: -len(entries[entry.lender].prompt))
    return [by_text[entry.row] for entry in by_lender]


def prefill(cache: Cache, first_slot: int, prompts: Sequence[list[int]], budget: int) -> list[int]:
    """Gives the prompts' indices in the order of their slots. Only neighbours share a start."""
    entries = sorted(_entries(prompts), key=lambda entry: (entry.borrowed > 0, -entry.computed))
    slot_of = {entry.row: slot for slot, entry in enumerate(entries, start=first_slot)}

    def fill(group: list[_Entry]) -> None:
        for batch in by_length([entry.computed for entry in group], budget):
            rows, batch_prompts, _, borrowed = zip(*(group[index] for index in batch), strict=True)
            cache.fill(slot_of[rows[0]], batch_prompts, borrowed)

    fill([entry for entry in entries if not entry.borrowed])
    borrowers = [entry for entry in entries if entry.borrowed]
    for entry in borrowers:
        cache.move(slot_of[entry.lender], slot_of[entry.row], entry.borrowed)
    fill(borrowers)
    return list(slot_of)


def _entries(prompts: Sequence[list[int]]) -> Iterator[_Entry]:
    """A prompt borrows only if that saves half of its work, since a borrower cannot lend."""
    lender = 0
    for row, prompt in enumerate(prompts):
        shared = sum(takewhile(bool, map(eq, prompts[lender][:-1], prompt[:-1], strict=False)))
        if row == 0 or 2 * shared < len(prompt):
            lender, shared = row, 0
        yield _Entry(row, prompt, lender, shared)
