import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import BLEU

from cage_ray.metrics.tally import Tally

sentences = st.lists(st.sampled_from(["a", "A", "b", "c.", "it's"]), min_size=1, max_size=9).map(
    " ".join
)
rows = st.lists(
    st.fixed_dictionaries(
        {
            "explanation": sentences | st.just(""),
            "references": st.lists(sentences, min_size=1, max_size=3),
        }
    ),
    min_size=1,
    max_size=8,
)


@given(rows, st.booleans(), st.integers(0, 8))
def test_bleu_equals_sacrebleus_however_the_rows_are_split(rows, lowercase, cut):
    metric = BLEU(lowercase=lowercase)
    columns = [[[*row["references"], None, None][n] for row in rows] for n in range(3)]
    expected = metric.corpus_score([row["explanation"] for row in rows], columns)
    tally = Tally.of(rows[cut:], lowercase) + Tally.of(rows[:cut], lowercase)
    results = tally.results(lowercase)
    assert results["bleu"] == pytest.approx(expected.score)
    assert results["bleu_signature"] == str(metric.get_signature())


def test_comve_bleu_measures_brevity_by_the_shortest_reference():
    row = {"explanation": "a b c d e", "references": ["a b c d e f", "x y"]}
    results = Tally.of([row]).results()
    assert results["bleu_comve"] == pytest.approx(100)
    assert results["bleu"] == pytest.approx(100 * math.exp(1 - 6 / 5))


def test_comve_bleu_keeps_punctuation_and_is_not_smoothed():
    row = {"explanation": "a b c d.", "references": ["a b c d"]}
    assert Tally.of([row]).results()["bleu_comve"] == 0


def test_perplexity_is_weighted_by_tokens():
    parts = [(-1.0, 1), (-27.0, 9), (None, None)]
    rows = [{"reference_logprob": total, "reference_tokens": count} for total, count in parts]
    assert Tally.of(rows).results()["perplexity"] == pytest.approx(math.exp(2.8))


def test_accuracy_is_over_labelled_rows_and_null_without_any():
    rows = [{"label": label, "prediction": 0} for label in (0, 1, None)]
    assert Tally.of(rows).results()["accuracy"] == 50
    assert Tally.of(rows[2:]).results()["accuracy"] is None
