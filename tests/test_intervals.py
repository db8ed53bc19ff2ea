"""Intervals and verdicts, checked by simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest
from tiny import tally

from cage_ray.metrics.intervals import Arm, interval, wilson_interval
from cage_ray.metrics.scores import compare, scores

ROWS, TRIALS = 1000, 2000


def simulated_arm(draw, difficulty, seeds, seed_spread, advantage=0):
    """Rows differ in difficulty and seeds in skill, and each answer has noise of its own."""
    skill = advantage + draw.normal(0, seed_spread, (seeds, 1))
    right = 100.0 * (skill + draw.normal(0, 0.5, (seeds, ROWS)) > difficulty)
    return Arm(right.mean(1), (right.sum(1, keepdims=True) - right) / (ROWS - 1))


def comparisons(seeds, seed_spread, advantage=0):
    draw = np.random.default_rng(0)
    for _ in range(TRIALS):
        difficulty = draw.normal(-0.8, 1, ROWS)
        arm = simulated_arm(draw, difficulty, seeds, seed_spread, advantage)
        yield compare(arm, simulated_arm(draw, difficulty, seeds, seed_spread))


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("seed_spread", [0, 0.03, 0.1], ids=["rows only", "1 point", "3 points"])
def test_identical_arms_are_called_different_about_one_time_in_twenty(seeds, seed_spread):
    verdicts = [found["verdict"] for found in comparisons(seeds, seed_spread)]
    # Where seeds do not differ at all, allowing that they might makes the verdict cautious.
    lowest = 0.03 if seed_spread else 0.01
    assert lowest < 1 - verdicts.count("inconclusive") / TRIALS < 0.065


def test_a_real_gain_of_four_points_is_mostly_found():
    verdicts = [found["verdict"] for found in comparisons(3, 0.01, advantage=0.15)]
    assert verdicts.count("helps") > 0.7 * TRIALS
    assert "hurts" not in verdicts


@pytest.mark.parametrize(("correct", "rows"), [(0, 5), (5, 5), (880, 997)])
def test_one_seeds_accuracy_has_wilsons_interval(correct, rows):
    expected = binomtest(correct, rows).proportion_ci(method="wilson")
    assert wilson_interval(correct, rows) == pytest.approx(100 * np.array(expected))


def test_seeds_that_disagree_widen_the_interval():
    draw = np.random.default_rng(0)
    difficulty = draw.normal(-0.8, 1, ROWS)
    calm, wild = (interval(simulated_arm(draw, difficulty, 5, spread)) for spread in (0, 0.5))
    assert wild[1] - wild[0] > 3 * (calm[1] - calm[0])


def test_bleus_interval_is_as_wide_as_its_spread_between_samples():
    draw = np.random.default_rng(0)

    def sample():
        texts = [" ".join(draw.choice(list("abc"), draw.integers(4, 12))) for _ in range(300)]
        rows = [{"explanation": texts[n], "references": [texts[n + 1]]} for n in range(0, 300, 2)]
        return scores([tally(rows)])

    found = [sample() for _ in range(60)]
    half = np.mean([np.diff(results["intervals"]["bleu_comve"]) / 2 for results in found])
    assert half == pytest.approx(1.96 * np.std([r["bleu_comve"] for r in found]), rel=0.2)
