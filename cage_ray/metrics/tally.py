"""Everything that `evaluate` reports, as sums over rows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from cage_ray.metrics import bleu

COLUMNS = (
    "label",
    "prediction",
    "references",
    "explanation",
    "reference_logprob",
    "reference_tokens",
)


def _no_counts() -> np.ndarray:
    return np.zeros(bleu.COUNTS, dtype=np.int64)


@dataclass
class Tally:
    rows: int = 0
    accuracy_rows: int = 0
    correct: int = 0
    bleu_rows: int = 0
    sacrebleu: np.ndarray = field(default_factory=_no_counts)
    comve_bleu: np.ndarray = field(default_factory=_no_counts)
    reference_counts: set[int] = field(default_factory=set)
    logprob: float = 0.0
    tokens: int = 0

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]], lowercase: bool = False) -> "Tally":
        """A blank prediction counts as wrong, and a blank explanation as empty."""
        tally, sacrebleu, comve = cls(), [], []
        for row in rows:
            tally.rows += 1
            if "prediction" in row and row["label"] is not None:
                tally.accuracy_rows += 1
                tally.correct += row["prediction"] == row["label"]
            if "explanation" in row and (references := row["references"]):
                text = row["explanation"] or ""
                tally.bleu_rows += 1
                tally.reference_counts.add(len(references))
                sacrebleu.append(bleu.sacrebleu_counts(text, references, lowercase))
                comve.append(bleu.comve_counts(text, references))
            if row.get("reference_tokens") and row.get("reference_logprob") is not None:
                tally.logprob += row["reference_logprob"]
                tally.tokens += row["reference_tokens"]
        tally.sacrebleu += np.sum(sacrebleu, axis=0, dtype=np.int64)
        tally.comve_bleu += np.sum(comve, axis=0, dtype=np.int64)
        return tally

    def __add__(self, other: "Tally") -> "Tally":
        sums = {
            part.name: getattr(self, part.name) + getattr(other, part.name)
            for part in fields(self)
            if part.name != "reference_counts"
        }
        return Tally(**sums, reference_counts=self.reference_counts | other.reference_counts)

    def results(self, lowercase: bool = False) -> dict[str, Any]:
        """What the columns did not allow is None."""
        has_bleu = self.bleu_rows > 0
        return {
            "rows": self.rows,
            "accuracy": 100 * self.correct / self.accuracy_rows if self.accuracy_rows else None,
            "bleu": bleu.sacrebleu_score(self.sacrebleu.tolist()) if has_bleu else None,
            "bleu_comve": bleu.comve_score(self.comve_bleu.tolist()) if has_bleu else None,
            "perplexity": math.exp(-self.logprob / self.tokens) if self.tokens else None,
            "accuracy_rows": self.accuracy_rows,
            "bleu_rows": self.bleu_rows,
            "perplexity_tokens": self.tokens,
            "bleu_signature": (
                bleu.sacrebleu_signature(self.reference_counts, lowercase) if has_bleu else None
            ),
        }
