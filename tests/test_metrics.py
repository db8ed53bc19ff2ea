import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import BLEU
from tiny import tally

from cage_ray.metrics import controls
from cage_ray.metrics.consensus import agreement
from cage_ray.metrics.scores import scores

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
    both = tally(rows[cut:], lowercase)
    both += tally(rows[:cut], lowercase)
    results = scores([both], lowercase=lowercase)
    assert results["bleu"] == pytest.approx(expected.score)
    assert results["bleu_signature"] == str(metric.get_signature())


def test_comve_bleu_measures_brevity_by_the_shortest_reference():
    row = {"explanation": "a b c d e", "references": ["a b c d e f", "x y"]}
    results = scores([tally([row])])
    assert results["bleu_comve"] == pytest.approx(100)
    assert results["bleu"] == pytest.approx(100 * math.exp(1 - 6 / 5))


def test_comve_bleu_keeps_punctuation_and_is_not_smoothed():
    row = {"explanation": "a b c d.", "references": ["a b c d"]}
    assert scores([tally([row])])["bleu_comve"] == 0


def test_perplexity_is_weighted_by_tokens():
    parts = [(-1.0, 1), (-27.0, 9), (None, None)]
    rows = [{"reference_logprob": total, "reference_tokens": count} for total, count in parts]
    assert scores([tally(rows)])["perplexity"] == pytest.approx(math.exp(2.8))


def test_accuracy_is_over_labelled_rows_and_null_without_any():
    rows = [{"label": label, "prediction": 0} for label in (0, 1, None)]
    assert scores([tally(rows)])["accuracy"] == 50
    assert scores([tally(rows[2:])])["accuracy"] is None


@pytest.mark.parametrize(
    ("explanation", "copied", "negated"),
    [
        ("He drinks apples", True, False),
        ("drinks APPLES.", True, False),
        ("He doesn't drink apples.", False, True),
        ("He cannot drink an apple", False, True),
        ("Apples are not a liquid.", False, False),
        ("rinks", False, False),
        ("", False, False),
    ],
)
def test_an_explanation_that_gives_no_reason_is_known(explanation, copied, negated):
    assert controls.is_copied(explanation, "He drinks apples.") == copied
    assert controls.is_negated(explanation, "He drinks apples.") == negated


def test_controls_and_flaws_are_counted_across_blocks():
    texts = ["It is X.", "it is x", "x or y", "", "the question here is"]
    rows = [
        {"context": "So the question here is", "label": 0, "explanation": text} for text in texts
    ]
    rows[2]["finish_reason"] = "length"
    both = tally(rows[:1], with_controls=True)
    both += tally(rows[1:], with_controls=True)
    results = scores([both])
    flaws = {"of": 5, "empty": 1, "cut_off": 1, "copied": 1, "negated": 0, "repeated": 1}
    assert results["explanations"] == flaws
    assert results["controls"]["chance"]["value"] == 50
    assert results["controls"]["named_choice"]["value"] == pytest.approx(70)


def test_agreement_is_with_every_other_draw():
    drawn = ["ice is very cold", "ice is very cold", "ice is very cold", "cats bark", ""]
    assert agreement(["ice is very cold", "cats bark", ""], drawn) == pytest.approx([200, 0, 0])
