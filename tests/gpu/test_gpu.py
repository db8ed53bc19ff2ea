"""A GPU against the CPU, which the other tests hold to transformers. Run by `make test-gpu`."""

import pytest
import torch
from test_classifier import QUESTIONS, export
from test_explainer import PROMPTS, REFERENCES
from test_training import history, train_explainer, train_with_kills
from tiny import DECODERS, generate_alone, read, run

from cage_ray.models.classifier import Classifier
from cage_ray.models.explainer import Explainer
from cage_ray.models.hardware import Compute
from cage_ray.models.objectives import ClassifierObjective, ExplainerObjective
from cage_ray.models.perplexity import CausalPerplexity, MaskedPerplexity
from cage_ray.models.sampling import Sampling
from cage_ray.runtime import cluster

TOLERANCE = {"fp32": 1e-3, "bf16": 0.15}


@pytest.fixture(scope="module", autouse=True)
def gpu():
    assert torch.cuda.is_available(), "These tests need a GPU, and PyTorch's CUDA build."
    yield
    cluster.disconnect()


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("batch_tokens", [150, None])
def test_text_and_likelihoods_are_the_cpus(tiny_model, kind, batch_tokens):
    expected, found = (
        Explainer(tiny_model(kind), Compute(device, "fp32", batch_tokens), 12).explain(
            PROMPTS, REFERENCES
        )
        for device in ("cpu", "cuda")
    )
    assert [row.explanation for row in found] == [row.explanation for row in expected]
    logprobs = [row.reference_logprob or 0 for row in expected]
    assert [row.reference_logprob or 0 for row in found] == pytest.approx(logprobs, rel=1e-3)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "openai-gpt"])
def test_draws_are_the_cpus(tiny_model, kind):
    seeds = [[row, 100 + row] for row in range(len(PROMPTS))]
    expected, found = (
        Explainer(tiny_model(kind), Compute(device), 12, sampling=Sampling(0.8, 0.9)).explain(
            PROMPTS, seeds=seeds
        )
        for device in ("cpu", "cuda")
    )
    assert found == expected


def assert_same_scores(make_scorer, precision):
    expected, _ = make_scorer(Compute()).score(QUESTIONS)
    found, _ = make_scorer(Compute("cuda", precision)).score(QUESTIONS)
    for row, expected_row in zip(found, expected, strict=True):
        assert row == pytest.approx(expected_row, abs=TOLERANCE[precision])


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize(
    ("kind", "layout"), [("bert", "separate"), ("roberta", "shared"), ("distilbert", "separate")]
)
def test_a_classifier_scores_as_on_the_cpu(tiny_model, tmp_path, kind, layout, precision):
    export(tiny_model(kind), layout, tmp_path)
    assert_same_scores(lambda compute: Classifier(tmp_path, compute, layout, 512), precision)


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("kind", ["gpt2", "llama", "openai-gpt", "bert", "distilbert"])
def test_perplexity_is_the_cpus(tiny_model, kind, precision):
    scorer = CausalPerplexity if kind in DECODERS else MaskedPerplexity
    assert_same_scores(lambda compute: scorer(tiny_model(kind), compute, 512), precision)


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize(
    ("kind", "layout"), [("gpt2", None), ("llama", None), ("bert", "separate"), ("bert", "shared")]
)
def test_gradients_are_the_cpus(tiny_model, kind, layout, precision):
    folder = tiny_model(kind)  # Before the seed is set, since making it draws numbers.

    def gradient(compute):
        torch.manual_seed(0)
        if layout:
            objective = ClassifierObjective(folder, compute, 0, layout, 512)
        else:
            objective = ExplainerObjective(folder, compute, 0, 64)
        items = QUESTIONS if layout else [(prompt, "as it is") for prompt in PROMPTS]
        objective.to(compute.device).train()(objective.encode(items)).loss.backward()
        return torch.cat([part.grad.cpu().flatten() for part in objective.parameters()])

    expected, found = gradient(Compute()), gradient(Compute("cuda", precision))
    assert (found - expected).norm() / expected.norm() < TOLERANCE[precision]


@pytest.mark.parametrize("zero_stage", [0, 1, 3])
def test_a_stage_resumes_and_trains_as_on_the_cpu(tiny_model, tmp_path, zero_stage):
    model, values = tiny_model("gpt2"), {"limit": None, "batch_size": 8, "workers": 1}
    train_explainer(model, tmp_path / "cpu", device="cpu", **values)
    manifest = train_with_kills(model, tmp_path / "gpu", {}, {}, zero_stage=zero_stage, **values)
    assert manifest.hardware["device"] == "gpu"
    assert manifest.results["steps_resumed"] > 0
    expected = history(tmp_path / "cpu")["loss"]
    assert history(tmp_path / "gpu")["loss"] == pytest.approx(expected, rel=1e-3)


def test_a_stage_explains_as_generate_does(tiny_model, tmp_path):
    values = {"prompt": "{context}", "max_new_tokens": 12, "precision": "fp32", "shard_rows": 25}
    manifest = run("explain", "sample:dev", model=tiny_model("gpt2"), out=tmp_path, **values)
    assert manifest.hardware["device"] == "gpu"
    rows = read(tmp_path)
    expected = generate_alone(tiny_model("gpt2"), [row["context"] for row in rows], 12)
    assert [row["explanation"] for row in rows] == expected
