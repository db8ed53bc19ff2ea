import numpy as np
import pytest
import torch
from tiny import SAMPLE
from transformers import TemperatureLogitsWarper, TopPLogitsWarper

from cage_ray.models import kinds
from cage_ray.models.cache import Cache
from cage_ray.models.explainer import Explainer
from cage_ray.models.hardware import Compute
from cage_ray.models.sampling import Sampling

PROMPTS = [row["context"] for row in SAMPLE[:8]]
REFERENCES = [row["references"] for row in SAMPLE[:8]]
SEEDS = [[10 * row + sample for sample in range(3)] for row in range(8)]


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 0.6), (2, 0.9)])
def test_draws_follow_transformers_distribution(temperature, top_p):
    logits = 3 * torch.randn(1, 700, generator=torch.Generator().manual_seed(0))
    warped = TopPLogitsWarper(top_p)(
        None, TemperatureLogitsWarper(float(temperature))(None, logits)
    )
    expected, draws = warped.softmax(1)[0], 8000
    generators = [np.random.default_rng(0)] * draws
    tokens = Sampling(temperature, top_p).draw(logits.expand(draws, -1), generators)
    counts = tokens.bincount(minlength=700)
    assert counts[expected == 0].sum() == 0
    assert ((counts - draws * expected).abs() < 4 * (draws * expected).sqrt() + 3).all()


def drawn(model, prompts, seeds, batch_tokens=None, references=None):
    explainer = Explainer(model, Compute(batch_tokens=batch_tokens), 8, sampling=Sampling(1, 0.9))
    return explainer.explain(prompts, references, seeds=seeds)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_text_depends_on_its_seed_and_not_on_its_batch(tiny_model, monkeypatch, kind):
    model = tiny_model(kind)
    together = drawn(model, PROMPTS, SEEDS, references=REFERENCES)
    texts = [made.explanation for made in together]
    assert len(set(texts)) > 16
    assert [made.explanation for made in drawn(model, PROMPTS, SEEDS, batch_tokens=200)] == texts
    last_samples = drawn(model, PROMPTS[::-1], [row[2:] for row in SEEDS[::-1]])
    assert [made.explanation for made in last_samples] == texts[::-3]

    monkeypatch.setattr(kinds, "can_pack", lambda config: False)
    plain = drawn(model, PROMPTS, SEEDS, references=REFERENCES)
    assert [made.explanation for made in plain] == texts
    for ours, theirs in zip(together[::3], plain[::3], strict=True):
        assert ours.reference_logprob == pytest.approx(theirs.reference_logprob, rel=1e-4)


# First steps alone would save 40. A small cache takes in some of a row's samples later than others.
@pytest.mark.parametrize(("batch_tokens", "least_saved"), [(None, 41), (200, 1)])
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_samples_share_each_step_until_their_texts_part(
    tiny_model, monkeypatch, kind, batch_tokens, least_saved
):
    explainer = Explainer(
        tiny_model(kind), Compute(batch_tokens=batch_tokens), 8, sampling=Sampling(0.3)
    )
    steps, step = [], Cache.step

    def counted(cache, tokens, *places):
        steps.append(len(tokens))
        return step(cache, tokens, *places)

    monkeypatch.setattr(Cache, "step", counted)
    seeds = [[10 * row + sample for sample in range(6)] for row in range(8)]
    together = explainer.explain(PROMPTS, seeds=seeds)
    shared = sum(steps)
    steps.clear()
    alone = explainer.explain(
        [prompt for prompt in PROMPTS for _ in range(6)],
        seeds=[[seed] for row in seeds for seed in row],
    )
    assert together == alone
    assert len(set(together)) > 2 * len(PROMPTS)
    assert sum(steps) - shared >= least_saved
