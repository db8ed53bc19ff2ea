"""Everything that `evaluate` reports, as sums over rows.

Rows fall into groups by their id. So a tally has one size for any data, an interval can leave
out a group at a time, and two outputs pair up whatever the order of their rows.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cage_ray.metrics import bleu, controls

COLUMNS = (
    "id",
    "label",
    "choices",
    "prediction",
    "references",
    "explanation",
    "finish_reason",
    "reference_logprob",
    "reference_tokens",
    "context",
)
_GROUPS = 1024

_Row = Mapping[str, Any]


@dataclass
class Tally:
    groups: dict[str, np.ndarray] = field(default_factory=dict)
    """For each measure and each group: its number of rows, then the measure's counts."""
    flaws: Counter[str] = field(default_factory=Counter)
    text_hashes: list[np.ndarray] = field(default_factory=list)
    reference_counts: set[int] = field(default_factory=set)
    rows: int = 0
    hashes: Counter[str] = field(default_factory=Counter)
    """Of the labels and of the references, each with its row's id. Paired outputs agree in them."""

    @classmethod
    def of(
        cls, rows: Iterable[_Row], lowercase: bool = False, with_controls: bool = False
    ) -> Tally:
        """A blank prediction counts as wrong, and a blank explanation as empty."""
        tally, lines, texts = cls(), defaultdict(list), []
        for row in rows:
            tally.rows += 1
            tally.hashes["ids or labels"] += _hash(repr([row["id"], row["label"]]))
            group = _hash(row["id"]) % _GROUPS
            for measure, counts in _measures(row, lowercase, with_controls):
                lines[measure].append([group, 1, *counts])
            if "explanation" in row and row["references"]:
                tally.reference_counts.add(len(row["references"]))
                tally.hashes["references"] += _hash(repr([row["id"], row["references"]]))
            if "explanation" in row and with_controls:
                tally.flaws.update(_flaws(row))
                if words := controls.words(row["explanation"] or ""):
                    texts.append(_hash(" ".join(words)))
        for measure, found in lines.items():
            table = np.array(found, dtype=float)
            tally.groups[measure] = np.zeros((_GROUPS, table.shape[1] - 1))
            np.add.at(tally.groups[measure], table[:, 0].astype(int), table[:, 1:])
        tally.text_hashes.append(np.array(texts, dtype=np.uint64))
        return tally

    def __iadd__(self, other: Tally) -> Tally:
        for measure, counts in other.groups.items():
            self.groups[measure] = self.groups.get(measure, 0) + counts
        self.flaws.update(other.flaws)
        self.text_hashes += other.text_hashes
        self.reference_counts |= other.reference_counts
        self.rows += other.rows
        self.hashes.update(other.hashes)
        return self

    def counts(self, measure: str) -> np.ndarray:
        """A line for each group that has rows."""
        return self.groups[measure][self.groups[measure][:, 0] > 0]

    def total(self, measure: str, place: int = 0) -> float:
        return float(self.groups[measure][:, place].sum()) if measure in self.groups else 0

    def repeated_explanations(self) -> int:
        hashes = np.concatenate(self.text_hashes)
        return len(hashes) - len(np.unique(hashes))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _measures(
    row: _Row, lowercase: bool, with_controls: bool
) -> Iterator[tuple[str, Sequence[float]]]:
    label, references, text = row["label"], row["references"], row.get("explanation") or ""
    if label is not None:
        yield "chance", [1 / len(row["choices"])]
        if "prediction" in row:
            yield "accuracy", [row["prediction"] == label]
        if "explanation" in row and with_controls:
            yield "named_choice", [controls.named_choice_score(text, row["choices"], label)]
    if "explanation" in row and references:
        yield "bleu", bleu.sacrebleu_counts(text, references, lowercase)
        yield "bleu_comve", bleu.comve_counts(text, references)
        if with_controls:
            yield "copy_bleu", bleu.sacrebleu_counts(row["context"], references, lowercase)
            yield "copy_bleu_comve", bleu.comve_counts(row["context"], references)
    if row.get("reference_tokens") and row.get("reference_logprob") is not None:
        yield "perplexity", [row["reference_logprob"], row["reference_tokens"]]


def _flaws(row: _Row) -> dict[str, int]:
    text = row["explanation"] or ""
    return {
        "empty": int(not text.strip()),
        "cut_off": int(row.get("finish_reason") == "length"),
        "copied": int(controls.is_copied(text, row["context"])),
        "negated": int(controls.is_negated(text, row["context"])),
    }
