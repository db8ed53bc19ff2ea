"""From tallies, one for each seed, to scores with their intervals and verdicts."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cage_ray.metrics import bleu
from cage_ray.metrics.intervals import Arm, Interval, interval, wilson_interval
from cage_ray.metrics.tally import Tally


def _percent(sums: list[float]) -> float:
    return 100 * sums[1] / sums[0]


SCORES: dict[str, Callable[[list[float]], float]] = {
    "accuracy": _percent,
    "bleu": lambda sums: bleu.sacrebleu_score([round(count) for count in sums[1:]]),
    "bleu_comve": lambda sums: bleu.comve_score([round(count) for count in sums[1:]]),
    "perplexity": lambda sums: math.exp(-sums[1] / sums[2]),
}
CONTROLS = {
    "chance": _percent,
    "named_choice": _percent,
    "copy_bleu": SCORES["bleu"],
    "copy_bleu_comve": SCORES["bleu_comve"],
}
_MEASURES = SCORES | CONTROLS
COMPARED = ("accuracy", "bleu", "bleu_comve")

ROWS_ONLY = "one seed: the interval is over rows only"


def scores(
    seeds: Sequence[Tally], against: Sequence[Tally] = (), lowercase: bool = False
) -> dict[str, Any]:
    """What the columns did not allow is None. All tallies must be of the same rows."""
    first, arms, others = seeds[0], _arms(seeds, _MEASURES), _arms(against, COMPARED)
    signature = "bleu" in arms and bleu.sacrebleu_signature(first.reference_counts, lowercase)
    return {
        "rows": first.rows,
        **{name: arms[name].mean if name in arms else None for name in SCORES},
        "accuracy_rows": int(first.total("accuracy")),
        "bleu_rows": int(first.total("bleu")),
        "perplexity_tokens": int(first.total("perplexity", 2)),
        "bleu_signature": signature or None,
        "intervals": {name: _interval(name, arms[name], first) for name in arms if name in SCORES},
        "seeds": len(seeds),
        "each_seed": {name: arms[name].scores.tolist() for name in arms if name in SCORES},
        "seeds_at_chance": _at_chance(seeds),
        "controls": {
            name: {
                "value": arms[name].mean,
                "interval": interval(arms[name]),
                "rows": int(first.total(name)),
            }
            for name in CONTROLS
            if name in arms
        },
        "explanations": _flaws(seeds),
        "comparison": {
            name: compare(arms[name], others[name]) | {"seeds_at_chance": _at_chance(against)}
            for name in COMPARED
            if name in arms and name in others
        },
    }


def _arms(seeds: Sequence[Tally], names: Iterable[str]) -> dict[str, Arm]:
    return {
        name: Arm.of([tally.counts(name) for tally in seeds], _MEASURES[name])
        for name in names
        if seeds and all(name in tally.groups for tally in seeds)
    }


def _interval(name: str, arm: Arm, tally: Tally) -> Interval | None:
    found = interval(arm)
    if name != "accuracy":
        return found and (
            max(0, found[0]),
            found[1] if name == "perplexity" else min(100, found[1]),
        )
    rows = tally.total(name)
    low, high = wilson_interval(arm.mean * rows / 100, rows)
    if arm.seeds > 1 and found and found[0] < found[1]:
        return max(0, found[0]), min(100, found[1])
    return low, high


def compare(arm: Arm, against: Arm) -> dict[str, Any]:
    found = interval(arm, against)
    if min(arm.seeds, against.seeds) == 1:
        verdict = ROWS_ONLY
    elif found is None or found[0] <= 0 <= found[1]:
        verdict = "inconclusive"
    else:
        verdict = "helps" if found[0] > 0 else "hurts"
    return {
        "against": against.mean,
        "difference": arm.mean - against.mean,
        "interval": found,
        "verdict": verdict,
    }


def _at_chance(seeds: Sequence[Tally]) -> list[int]:
    """The places of those whose interval holds the accuracy of guessing."""
    places = []
    for place, tally in enumerate(seeds):
        if rows := tally.total("accuracy"):
            low, high = wilson_interval(tally.total("accuracy", 1), rows)
            if low <= 100 * tally.total("chance", 1) / rows <= high:
                places.append(place)
    return places


def _flaws(seeds: Sequence[Tally]) -> dict[str, int]:
    """Counted over every seed's rows."""
    if not seeds[0].flaws:
        return {}
    return {
        "of": sum(tally.rows for tally in seeds),
        **{name: sum(tally.flaws[name] for tally in seeds) for name in seeds[0].flaws},
        "repeated": sum(tally.repeated_explanations() for tally in seeds),
    }
